local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')

local health = vim.health
local M = {}

local timeout_ms = 30000
local settle_ms = 5000

--- Reports each machine or MCP server, once it has had a moment to start.
--- @param kind string
--- @param list async fun(): { id?: string, name?: string, status: string, error?: string }[]
local function check_each(kind, list)
  local deadline, parts = vim.uv.now() + settle_ms, nil
  repeat
    vim.wait(parts and 100 or 0)
    parts = task.block(timeout_ms, list) or {}
    local starting = vim.iter(parts):any(function(part)
      return part.status == 'starting'
    end)
  until not starting or vim.uv.now() > deadline

  for _, part in ipairs(parts) do
    local reports = { ready = health.ok, idle = health.info, failed = health.error }
    local report = reports[part.status] or health.warn
    local cause = part.error and ': ' .. part.error or ''
    report(('%s %s: %s%s'):format(kind, part.id or part.name, part.status, cause))
  end
end

function M.check()
  health.start('agent-sidecar')
  local thread = threads.current()
  local err = task.block(timeout_ms, function()
    return thread:connect()
  end)
  local running = sidecar.running()
  if not running then
    return health.error(sidecar.failure or 'The sidecar does not answer.')
  end
  local program = vim.fn.exepath(sidecar.command()[1])
  health.ok(('%s %s speaks agent protocol %d'):format(program, running.version, sidecar.protocol))
  health.info('Workspace: ' .. thread.root)
  health.info('Log: ' .. sidecar.log_path())
  if not thread.connected then
    return health.error(err and err.message or 'No thread can start.', 'Run :Agent config.')
  end

  local settings = thread.state.settings
  if settings.model == '' then
    health.warn(
      'No model is set up.',
      'Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or run :Agent login.'
    )
  else
    health.ok(('Model: %s from %s'):format(settings.model, settings.provider))
  end
  check_each('Machine', function()
    return sidecar.call('agent/environment/list').environments
  end)
  check_each('MCP server', function()
    return thread:call('agent/mcp/list').servers
  end)
  health.info('`agent-sidecar doctor` also checks keys and the sandbox of each machine.')
end

return M
