local rig = require('rig')
local test, equal, has, exec = rig.test, rig.equal, rig.has, rig.exec

local asking = { config = rig.untrusted }

local function once(text, ...)
  for _, part in ipairs({ ... }) do
    equal({ part, 1 }, { part, select(2, text:gsub(vim.pesc(part), '')) })
  end
end

test('a turn outlives :qa and a hang-up, and other clients finish it', asking, function(ed, harness, start_editor)
  harness:play(
    vim.tbl_extend(
      'error',
      exec('read word; echo $word >> made', { tty = true, yield_time_ms = 1 }),
      { say = 'First.' }
    ),
    exec('echo second >> made'),
    { say = 'The very end.', pause = 'end' }
  )
  ed:command('Agent ask slow job')
  ed:answer('y')
  ed:shows('approval', 'echo second')
  local sidecar = ed:sidecar_pid()
  ed:command('qall')
  ed:sees('going on (agent-sidecar attach) with the turn "slow job"')
  ed:quit()

  ed = start_editor()
  ed:command('Agent')
  ed:shows('approval', 'echo second')
  once(ed:shows('chat', 'echo second >> made · waiting'), '▌ slow job', 'First.', 'read word')
  ed:command('Agent terminal')
  ed:until_('the terminal', function()
    return vim.fn.mode() == 't'
  end)
  ed:type('typed<CR>')
  rig.becomes(harness, 'made', 'typed\n')
  vim.fn.jobstop(ed.job)
  rig.await_end(ed.pid)

  ed = start_editor()
  ed:command('Agent resume')
  ed:pick('slow job  (waits for you')
  ed:answer('y')
  ed:shows('chat', 'The ')
  local attach = harness:run('attach')
  rig.wait('attach to join', function()
    return ed:eval([[luaeval("require('agent-sidecar.threads').current().state.otherClients")]])
  end)
  harness:release('end')
  once(ed:turns(1), '▌ slow job', 'First.', 'read word', 'echo second', 'The very end.', '── completed')
  local attached = attach:wait()
  equal(0, attached.code)
  once(attached.stdout, 'The very end.')
  equal('typed\nsecond\n', harness:file('made'))
  ed:leave()
  rig.await_end(sidecar)
end)

test('two Neovims follow one thread', asking, function(ed, harness, start_editor)
  harness:play({ say = 'one' }, exec('touch made'), { say = 'two' }, exec('touch later'), { say = 'three' })
  ed:command('Agent ask alpha')
  ed:turns(1)
  local other = start_editor()
  other:command('Agent resume')
  other:pick('alpha  (open, in another window)')
  other:shows('chat', 'one')
  other:command('Agent ask beta')
  ed:shows('approval', 'touch made')
  other:answer('y')
  equal(other:turns(2), ed:turns(2))
  equal(nil, ed:window('approval'))

  -- A restart answers nothing, and leaves the turn to the one who follows it.
  ed:command('Agent ask gamma')
  ed:shows('approval', 'touch later')
  local first = ed:sidecar_pid()
  ed:command('Agent restart')
  ed:shows('chat', 'restarted')
  ed:answer('y')
  has(other:turns(3), 'three')
  equal('', harness:file('later'))

  other:point_at('chat', '▌ gamma')
  other:type('gR')
  other:pick('Rewind')
  ed:turns(2)
  vim.uv.kill(first, 'sigkill')
  rig.await_end(first)
  harness:play({ say = 'four' })
  other:becomes('idle')
  ed:command('Agent ask delta')
  has(other:turns(3), 'four')

  other:command('Agent delete')
  other:pick('alpha')
  other:pick('Delete')
  ed:shows('chat', '"alpha" has been deleted.')
end)
