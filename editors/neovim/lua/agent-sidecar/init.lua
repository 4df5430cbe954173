local M = {}

--- Changes options. The plugin works without it.
--- @param options? table see :help agent-sidecar-options
function M.setup(options)
  require('agent-sidecar.config').set(options or {})
end

--- How the agent stands. Asking loads and starts nothing.
--- @return agent.Status? status nil until the first :Agent command
function M.status()
  local status = package.loaded['agent-sidecar.status']
  return status and status.get()
end

--- The status as one line of plain text, which is empty until the first :Agent command.
--- @return string
function M.statusline()
  local status = package.loaded['agent-sidecar.status']
  return status and status.line() or ''
end

return M
