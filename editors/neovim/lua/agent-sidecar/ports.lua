-- Forwarded ports: the offer when a command begins to listen, and the list.
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')

local M = {}

--- @class agent.Forward
--- @field environmentId string
--- @field port integer
--- @field reverse? boolean
--- @field url? string absent from a port that is only on offer

--- The port that was last offered in each thread.
--- @type table<string, agent.Forward>
local offered = {}

--- It asks nothing, since a prompt would take the keys that the user is typing.
--- @param thread agent.Thread
--- @param params { threadId: string, environmentId: string, port: integer }
function M.offer(thread, params)
  offered[params.threadId] = { environmentId = params.environmentId, port = params.port }
  local message = '%s listens on port %d. :Agent forward opens it.'
  thread:report(message:format(params.environmentId, params.port), vim.log.levels.INFO)
end

--- @async
--- @param target? string as ID:PORT; by default the port last offered
function M.forward(target)
  local thread = threads.current()
  local id, port = (target or ''):match('^(.+):(%d+)$')
  local wanted = id and { environmentId = id, port = tonumber(port) }
    or not target and offered[thread.id]
    or task.fail('Name the port as ID:PORT, such as devbox:3000.')
  local forward = thread:call('agent/port/forward', vim.deepcopy(wanted))
  thread:report(M.describe(forward), vim.log.levels.INFO)
  vim.ui.open(forward.url) -- without a browser, the address is all that the user needs
end

--- @param forward agent.Forward
--- @return string
function M.describe(forward)
  if forward.reverse then
    return ('%s reaches your port %d'):format(forward.environmentId, forward.port)
  end
  return ('%s:%d is at %s'):format(forward.environmentId, forward.port, forward.url)
end

--- @async
function M.stop()
  local thread = threads.current()
  local forwards = thread:call('agent/port/list').forwards
  if #forwards == 0 then
    task.fail('No port is forwarded.')
  end
  local forward = task.pick('Stop', forwards, M.describe)
  forward.url = nil
  thread:call('agent/port/stop', forward)
end

return M
