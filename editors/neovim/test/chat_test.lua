local rig = require('rig')
local test, equal, has, lacks, exec = rig.test, rig.equal, rig.has, rig.lacks, rig.exec

test('a multi-line prompt gets a streamed answer', {}, function(ed, harness)
  harness:play({ say = 'one two three four', pause = 'mid' })
  ed:command('Agent')
  ed:becomes('idle')
  ed:type('first line<CR>second line<C-s>')

  lacks(ed:shows('chat', 'one two three four'), 'completed')
  ed:becomes('working')
  harness:release('mid')
  has(ed:turns(1), '▌ first line\n▌ second line\n\none two three four\n\n── completed')
  has(harness:request(1).text, 'first line\nsecond line')
  equal('', ed:window('prompt'))
end)

test('Markdown is highlighted, and an open fence ends with its message', {}, function(ed, harness)
  harness:play({ say = '# Title\nsome **strong** words\n```lua\nreturn 1\n```\n```\nnever closed' })
  harness:play({ say = '# Again' })
  ed:command('Agent ask one')
  ed:turns(1)
  ed:command('Agent ask two')
  ed:turns(2)

  for text, group in pairs({
    Title = 'agentHeading',
    strong = 'agentBold',
    ['return'] = 'luaStatement',
    Again = 'agentHeading',
  }) do
    ed:point_at('chat', text)
    equal(group, ed:eval('synIDattr(synID(line("."), col("."), 1), "name")'))
  end
end)

test('reasoning and output are folded until asked for', {}, function(ed, harness)
  harness:play(vim.tbl_extend('error', exec('seq 101 120'), { think = 'secret musing' }), { say = 'ok' })
  ed:command('Agent ask count')
  local chat = ed:turns(1)
  has(chat, '▸ Thought · 1 line')
  has(chat, '  │ … 16 earlier lines\n  │ 117\n  │ 118\n  │ 119\n  │ 120\n')
  lacks(chat, 'secret musing')

  ed:point_at('chat', 'Thought')
  ed:type('<Tab>')
  lacks(ed:shows('chat', '▾ Thought\n  │ secret musing'), '│ 101')
  ed:type('zR')
  ed:shows('chat', '  │ 101\n  │ 102\n')
  ed:type('zM')
  equal(chat, ed:shows('chat', 'earlier lines'))
end)

test('each action names its machine and status', { devbox = { ['a.txt'] = 'a\n' } }, function(ed, harness)
  harness:play(
    exec('echo on $HARNESS_MACHINE'),
    exec('echo on $HARNESS_MACHINE; exit 3', { environment_id = 'devbox' }),
    { tool = 'read_file', arguments = { path = 'a.txt', environment_id = 'devbox' } },
    rig.patch('*** Environment ID: devbox', '*** Update File: a.txt', '-a', '+b', '+c'),
    { say = 'done' }
  )
  ed:command('Agent ask go')
  local chat = ed:turns(1)
  has(chat, '✓ local $ echo on $HARNESS_MACHINE')
  has(chat, '✗ devbox $ echo on $HARNESS_MACHINE; exit 3 · exit 3\n  │ on devbox\n')
  has(chat, '✓ devbox Read a.txt')
  has(chat, '✓ devbox Edit a.txt +2 -1')
end)

test('a progress bar redraws its line', {}, function(ed, harness)
  harness:play(exec([[printf 'a\n10%%\r'; printf '55%%'; read x]], { tty = true, yield_time_ms = 250 }), { say = 'ok' })
  ed:command('Agent ask go')
  has(ed:shows('chat', '│ 55%'), '· running\n  │ a\n  │ 55%\n')
end)

test('the latest plan is shown, and earlier ones fold', {}, function(ed, harness)
  local function plan(first, second)
    local steps = { { step = 'Read', status = first }, { step = 'Write', status = second } }
    return { tool = 'update_plan', arguments = { plan = steps } }
  end
  harness:play(plan('in_progress', 'pending'), plan('completed', 'in_progress'), { say = 'ok' })
  ed:command('Agent ask go')
  has(ed:turns(1), '▸ Plan · 0 of 2 done\n\n▾ Plan · 1 of 2 done\n  ✓ Read\n  ● Write\n')
end)

test('a message typed during a turn steers it', {}, function(ed, harness)
  harness:play(vim.tbl_extend('error', exec('true'), { hold = 'busy' }), { say = 'steered' })
  ed:command('Agent')
  ed:type('start<C-s>')
  harness:request(1)
  ed:type('use tabs<C-s>')
  ed:shows('chat', '▌ use tabs · joins at the next step')
  ed:settles()
  harness:release('busy')

  local chat = ed:turns(1)
  has(chat, '▌ use tabs\n\nsteered')
  lacks(chat, 'joins')
  has(harness:request(2).text, 'use tabs')
end)

test('equal messages each wait for their own item', {}, function(ed, harness)
  harness:play(vim.tbl_extend('error', exec('true'), { hold = 'busy' }), { say = 'both seen' })
  ed:command('Agent ask start')
  harness:request(1)
  local message = 'try again'
  ed:command('Agent ask ' .. message)
  ed:command('Agent ask ' .. message)
  ed:settles()
  ed:shows('chat', ('▌ try again · joins at the next step\n'):rep(2):sub(1, -2))
  harness:release('busy')

  local chat = ed:turns(1)
  equal(2, select(2, chat:gsub('try again', '')))
  lacks(chat, 'joins')
end)

test('stopping a turn loses no message that was waiting', {}, function(ed, harness)
  harness:play({ say = 'never', hold = 'busy' })
  ed:command('Agent')
  ed:type('start<C-s>')
  harness:request(1)
  ed:type('too late<C-s>')
  ed:shows('chat', 'joins at the next step')
  ed:type('<Esc>')
  ed:sees_no('-- INSERT --')
  ed:type('<C-c>')

  local chat = ed:turns(1)
  has(chat, '── interrupted')
  has(chat, '▌ too late\n')
  lacks(chat, 'joins')
end)

test('a retry is shown and doubles no text', {}, function(ed, harness)
  harness:play({ say = 'half an answer', cut = true }, { say = 'whole answer', hold = 'again' })
  ed:command('Agent ask go')
  ed:shows('chat', '● Retry ')
  has(ed:statusline(), 'agent: retrying')
  harness:release('again')

  local chat = ed:turns(1)
  has(chat, '▌ go\n\nwhole answer\n')
  lacks(chat, 'Retry')
end)

test('a failed turn says why, and can be retried', {}, function(ed, harness)
  harness:play({ status = 400, error = 'no such thing' }, { say = 'at last', hold = 'slow' })
  ed:command('Agent ask go')
  has(ed:turns(1):match('── failed.*'), 'no such thing')
  ed:shows('chat', ':Agent retry')

  ed:command('Agent retry')
  ed:shows('chat', 'Waiting for the model, 10.0s so far')
  harness:release('slow')
  local chat = ed:turns(2)
  has(chat, 'at last')
  lacks(chat, 'Waiting for')
  lacks(chat, ':Agent retry')
end)

local priced = { config = 'models."*".price = { input = 1e-9, output = 1e6 }' }
test('a turn and its thread show their cost', priced, function(ed, harness)
  harness:play({ say = 'ok' }, { say = 'ok' })
  ed:command('Agent ask go')
  ed:turns(1)
  ed:command('Agent ask again')
  has(ed:turns(2):match('again.*'), ' · $1.00')
  has(ed:statusline(), ' $2.00')
end)

test('ui/freeze: 20,000 deltas leave typing, cursor and mode alone', {}, function(ed, harness)
  harness:play({ say = 'word{{n}}\n', ['repeat'] = 20000, rate = 20000, hold = 'start' })
  ed:command('edit notes.txt')
  ed:command('Agent ask go')
  ed:type('ityped ')
  harness:release('start')
  ed:type('during ')
  ed:shows('chat', 'word0')
  ed:type('the stream')

  local expected = {}
  for n = 0, 19999 do
    expected[n + 1] = 'word' .. n
  end
  ed:sees('── completed')
  assert(ed:window('chat'):find(table.concat(expected, '\n'), 1, true), 'a delta is missing')
  equal('i', ed:mode())
  equal({ 'notes.txt', 'typed during the stream', 24 }, ed:eval('[@%, getline(1), col(".")]'))
end)

test('a reader of the chat is not moved by a stream', {}, function(ed, harness)
  harness:play({ say = 'row{{n}}\n', ['repeat'] = 400, tool = 'exec_command', arguments = { cmd = 'true' } })
  harness:play({ say = 'more{{n}}\n', ['repeat'] = 400, hold = 'mid' })
  ed:command('Agent ask go')
  ed:sees('✓ local')
  ed:point_at('chat', 'row0')
  local view = ed:eval('winsaveview()')
  ed:type('<C-w>h')
  ed:sees('row0')
  harness:release('mid')
  ed:turns(1)

  ed:type('<C-w>p')
  ed:until_('the chat to have focus', function()
    return vim.bo.filetype == 'agentchat'
  end)
  equal({ view.lnum, 1 }, ed:eval('[line("."), line("w0")]'))
end)

test('a file that the model names opens on its machine', {
  files = { ['a.txt'] = rig.numbered(9) },
  devbox = { ['a.txt'] = rig.numbered(9, { [7] = 'remote' }) },
}, function(ed, harness)
  harness:play({ say = 'See `a.txt:4`, and (devbox:a.txt:7). Also [the second line](a.txt#L2).' })
  ed:command('Agent ask where')
  ed:point_at('chat', 'a.txt:4')
  ed:type('<CR>')
  ed:sees('line 9')
  equal({ harness:path('a.txt'), 'line 4' }, ed:eval('[expand("%:p"), getline(".")]'))
  ed:point_at('chat', 'devbox:')
  ed:type('<CR>')
  ed:sees('agent://devbox')
  equal('remote', ed:eval('getline(".")'))
  ed:sees('Also the second line.')
  ed:point_at('chat', 'second line')
  ed:type('<CR>')
  ed:until_("the link's line", function()
    return vim.fn.getline('.') == 'line 2' and vim.bo.buftype == ''
  end)
end)

test('a title stays text in the window bar', {}, function(ed, harness)
  harness:play({ say = 'ok' })
  ed:command('Agent ask go')
  ed:turns(1)
  ed:command('Agent rename 100% %{1+1} %#Error#')
  ed:command('echo')
  ed:sees(' 100% %{1+1} %#Error#  ')
end)

test('the end of a turn is announced while the chat is closed', {}, function(ed, harness)
  harness:play({ say = 'late answer', hold = 'slow' })
  ed:command('Agent ask a long job')
  ed:shows('chat', 'a long job')
  ed:command('Agent')
  ed:sees_no('▌')
  harness:release('slow')
  ed:sees('Agent completed: a long job')

  ed:command('Agent')
  ed:shows('chat', 'late answer')
end)

test('the panel opens from a float, and in each tab page that asks', {}, function(ed)
  ed:command('call nvim_open_win(0, 1, #{relative: "editor", row: 1, col: 1, width: 9, height: 3})')
  ed:command('Agent')
  ed:type('draft')
  ed:shows('prompt', 'draft')
  ed:command('tabnew | Agent')
  ed:type(' moved')
  ed:shows('prompt', 'draft moved')
  equal({ 2, 2 }, ed:eval('[tabpagenr(), len(win_findbuf(bufnr()))]'))
end)

test('the panel closes as one, and does not keep Neovim open', {}, function(ed)
  ed:command('Agent')
  ed:becomes('idle')
  ed:command('quit')
  ed:until_('one window', function()
    return vim.fn.winnr('$') == 1
  end)
  ed:command('Agent')
  ed:sees('New thread')
  ed:command('wincmd h | quit')
  rig.wait('Neovim to exit', function()
    return ed.exited
  end)
end)

test(
  'a bare file name in an answer opens the file of that name',
  { files = { ['src/p.ts'] = rig.numbered(9) } },
  function(ed, harness)
    harness:play({ say = 'See p.ts:4' })
    ed:command('Agent ask where')
    ed:point_at('chat', 'p.ts:4')
    ed:turns(1)
    ed:type('<CR>')
    ed:sees('line 9')
    equal({ harness:path('src/p.ts'), 'line 4' }, ed:eval('[expand("%:p"), getline(".")]'))
  end
)
