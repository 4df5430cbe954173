local rig = require('rig')
local test, exec = rig.test, rig.exec

test('a port is offered, opened, listed and stopped', {}, function(ed, harness)
  local port = 10000 + vim.uv.os_getpid() % 20000
  local server = ('%s --clean --headless --listen 127.0.0.1:%d'):format(vim.v.progpath, port)
  harness:play(exec(server, { yield_time_ms = 250, environment_id = 'devbox' }), { say = 'ok' })
  ed:lua(function()
    vim.ui.open = function(url)
      vim.g.opened = url
    end
  end)
  ed:command('Agent ask go')
  ed:shows('chat', 'devbox listens on port ' .. port)

  ed:command('Agent forward')
  ed:shows('chat', ('devbox:%d is at http'):format(port))
  local channel = vim.fn.sockconnect('tcp', ed:eval('g:opened'):match('//(.*)'), { rpc = true })
  rig.equal('devbox', vim.rpcrequest(channel, 'nvim_eval', '$HARNESS_MACHINE'))
  vim.fn.chanclose(channel)

  ed:command('Agent ports')
  ed:pick('devbox:' .. port)
  ed:settles()
  ed:command('Agent ports')
  ed:shows('chat', 'No port is forwarded.')
end)
