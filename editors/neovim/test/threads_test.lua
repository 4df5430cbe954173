local rig = require('rig')
local test, equal, has, lacks = rig.test, rig.equal, rig.has, rig.lacks

local function ask(ed, harness, prompt, turns)
  harness:play({ say = 'answer to ' .. prompt })
  ed:command('Agent ask ' .. prompt)
  ed:shows('chat', 'answer to ' .. prompt)
  return ed:turns(turns)
end

test(
  'a thread is renamed, picked and resumed in another Neovim',
  {},
  function(ed, harness, start_editor)
    local chat = ask(ed, harness, 'alpha', 1)
    ed:command('Agent rename')
    ed:sees('Title: alpha')
    ed:type('<C-u>The first<CR>')
    ed:command('Agent new')
    ask(ed, harness, 'beta', 1)

    ed = start_editor()
    ed:command('Agent resume')
    ed:sees(os.date('%Y-%m-%d '))
    ed:pick('The first')
    equal(chat, ed:turns(1))
    ask(ed, harness, 'gamma', 2)
    has(harness:request(3).text, 'answer to alpha')
    lacks(harness:request(3).text, 'beta')
  end
)

test('a fork keeps the turns up to the cursor, and the original all', {}, function(ed, harness)
  ask(ed, harness, 'alpha', 1)
  ask(ed, harness, 'beta', 2)
  local original = ed:status().thread_id
  ed:point_at('chat', 'answer to alpha')
  ed:type('gF')
  lacks(ed:shows('chat', 'This is a fork'), 'beta')
  ask(ed, harness, 'gamma', 2)
  lacks(harness:request(3).text, 'beta')

  ed:command('Agent resume ' .. original)
  lacks(ed:shows('chat', 'answer to beta'), 'gamma')
end)

test('a thread that another Neovim has open can be forked', {}, function(ed, harness, start_editor)
  ask(ed, harness, 'alpha', 1)
  local other = start_editor()
  other:command('Agent resume last')
  other:pick('Fork it')
  other:shows('chat', 'answer to alpha')
  assert(other:status().thread_id ~= ed:status().thread_id)
end)

test('a thread is deleted only once that is confirmed', {}, function(ed, harness)
  ask(ed, harness, 'alpha', 1)
  ed:command('Agent delete')
  ed:pick('alpha')
  ed:pick('Cancel')
  ed:command('Agent delete')
  ed:pick('alpha  (open)')
  ed:pick('Delete')
  ed:sees('New thread')
  ed:command('Agent resume')
  ed:shows('chat', 'There are no stored threads in this folder.')
end)

test(
  'a thread that is left goes on working, and asks by name',
  { config = rig.untrusted },
  function(ed, harness)
    harness:play(
      vim.tbl_extend('error', rig.exec('touch made'), { hold = 'left' }),
      { say = 'finished' }
    )
    ed:command('Agent ask slow job')
    harness:request(1)
    ed:command('Agent new')
    ed:sees('New thread')
    harness:release('left')
    ed:shows('approval', 'Thread  slow job')
    ed:answer('y')
    ed:sees('Agent completed: slow job')
    lacks(ed:window('chat'), 'finished')

    ed:command('Agent resume last')
    has(ed:turns(1), 'finished')
  end
)

test('earlier turns of a long thread load on request', { otherwise = { say = 'ok' } }, function(ed)
  local turns = 60
  ed:lua(function(last)
    local sent = 1
    vim.api.nvim_create_autocmd('User', {
      pattern = 'AgentTurnCompleted',
      callback = vim.schedule_wrap(function()
        sent = sent + 1
        return sent <= last and vim.cmd('Agent ask message ' .. sent)
      end),
    })
  end, turns)
  ed:command('Agent ask message 1')
  local whole = ed:turns(turns)
  ed:command('Agent restart')
  lacks(ed:shows('chat', 'here loads earlier turns'), '▌ message 1\n')

  repeat
    local before = ed:window('chat')
    ed:point_at('chat', 'here loads')
    ed:type('<CR>')
    local after = rig.wait('earlier turns', function()
      return ed:window('chat') ~= before and ed:window('chat')
    end)
  until not after:find('here loads')
  equal(whole, ed:window('chat'):sub(1, #whole))
end)

test('compacting shows its summary, which the next turn builds on', {}, function(ed, harness)
  ask(ed, harness, 'alpha', 1)
  harness:play({ say = 'in short: nothing' })
  ed:command('Agent compact')
  has(ed:turns(2), '✓ Summarise the conversation so far')
  ask(ed, harness, 'beta', 3)
  has(harness:request(3).text, 'in short: nothing')
end)

test('a new thread follows :cd', { files = { ['sub/a.txt'] = '' } }, function(ed, harness)
  ask(ed, harness, 'alpha', 1)
  harness:play(rig.exec('touch here'), { say = 'ok' })
  ed:command('cd sub')
  ed:command('Agent new')
  ed:sees('New thread')
  ed:type('go<C-s>')
  ed:turns(1)
  equal('', harness:file('sub/here'))
end)
