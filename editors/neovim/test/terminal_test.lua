local rig = require('rig')
local test, equal, has, exec = rig.test, rig.equal, rig.has, rig.exec

local script = [[echo ready on $HARNESS_MACHINE
while read word && [ "$word" != quit ]; do echo "got $word at $(stty size)"; done; exit 4]]

for _, machine in ipairs({ 'local', 'devbox' }) do
  test('a command on ' .. machine .. ' can be typed into and resized', {}, function(ed, harness)
    harness:play(exec(script, { tty = true, yield_time_ms = 250, environment_id = machine }), { say = 'ok' })
    ed:command('Agent ask go')
    ed:turns(1)
    ed:point_at('chat', 'ready on ' .. machine)
    ed:type('<CR>')
    ed:sees('\nready on ' .. machine)
    equal({ 't', 'terminal' }, { ed:mode(), ed:eval('&buftype') })

    local function echoes(word)
      local size = ed:eval('getwininfo(win_getid())[0].height .. " " .. winwidth(0)')
      ed:type(word .. '<CR>')
      ed:sees(('\ngot %s at %s'):format(word, size))
    end
    echoes('héllo')
    ed:command('resize 9 | vertical resize 70')
    ed:type('i')
    ed:until_('the new size', function()
      return vim.fn.winwidth(0) == 70 and vim.fn.mode() == 't'
    end)
    echoes('again')

    ed:type('quit<CR>')
    ed:sees('[Process exited 4]')
    ed:shows('chat', '· exit 4')
    ed:type('q')
    ed:sees_no('[Process exited 4]')
    equal('', ed:eval('&buftype'))
  end)
end

test('running commands are listed and stopped, and outlive their window', {}, function(ed, harness)
  harness:play(
    rig.together(
      exec('echo one; sleep 600', { yield_time_ms = 250 }),
      exec('echo two; sleep 601', { yield_time_ms = 250, environment_id = 'devbox' })
    ),
    { say = 'ok' }
  )
  ed:command('Agent ask go')
  ed:turns(1)
  ed:command('Agent terminal')
  ed:pick('local $ echo one')
  ed:sees('takes only Ctrl-C')
  ed:sees('\none')
  ed:command('quit')

  ed:command('Agent kill')
  ed:pick('devbox $ echo two')
  local chat = rig.wait('the remote command to end', function()
    local chat = ed:window('chat')
    return not chat:find('● devbox') and chat
  end)
  has(chat, '● local $ echo one; sleep 600 · running')

  ed:command('Agent terminal')
  ed:sees('\none')
  ed:type('<C-c>')
  ed:sees('[Process ')
  rig.wait('the local command to end', function()
    return not ed:window('chat'):find('· running')
  end)
  ed:command('Agent kill')
  ed:shows('chat', 'No command is running.')
end)

test('quitting says what ends and what stays, and a job is stopped from the list', {}, function(ed, harness)
  harness:play(
    exec('sleep 601', { yield_time_ms = 250 }),
    exec('sleep 60', { yield_time_ms = 250, detach = true }),
    { say = 'ok' }
  )
  ed:command('Agent ask go')
  ed:turns(1)
  ed:shows('chat', '· detached')
  ed:command('doautocmd agent-sidecar.quit VimLeavePre')
  local notice = ed:until_('the notice', function()
    return vim.fn.execute('messages'):match('Agent: .*')
  end)
  has(notice, '1 detached left running (agent-sidecar jobs); soon ending local $')
  ed:command('Agent kill')
  ed:pick('local (detached) $ sleep 60')
  ed:shows('chat', 'detached, exit 143')
end)
