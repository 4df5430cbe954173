local M = {}

local timeout_ms = 30000

--- @async
local function check_sidecar()
  local sidecar = require('agent-sidecar.sidecar')
  local thread = require('agent-sidecar.threads').current()
  local health, lines = vim.health, {}
  -- Results are written after the wait, while :checkhealth still has the floor.
  local function say(report, ...)
    lines[#lines + 1] = { report, ... }
  end

  local err = thread:connect()
  local running = sidecar.running()
  if not running then
    say(health.error, sidecar.failure or 'The sidecar did not start.')
    return lines
  end
  local program = vim.fn.exepath(sidecar.command()[1])
  say(
    health.ok,
    ('%s %s speaks agent protocol %d'):format(program, running.version, sidecar.protocol)
  )
  say(health.info, 'Workspace: ' .. running.root)
  say(health.info, 'Log: ' .. sidecar.log_path())
  if err then
    say(health.error, err.message or 'No thread can start.', 'Fix that, then run :Agent restart.')
    return lines
  end

  local settings = thread.state.settings
  if settings.model == '' then
    say(
      health.warn,
      'No model is set up.',
      'Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or run :Agent model.'
    )
  else
    say(health.ok, ('Model: %s from %s'):format(settings.model, settings.provider))
  end

  local function standing(kind, name, part)
    local report = ({ ready = health.ok, failed = health.error })[part.status] or health.warn
    say(
      report,
      ('%s %s: %s%s'):format(kind, name, part.status, part.error and ': ' .. part.error or '')
    )
  end
  for _, environment in ipairs(sidecar.call('agent/environment/list').environments) do
    standing('Machine', environment.id, environment)
  end
  for _, server in ipairs(thread:call('agent/mcp/list').servers) do
    standing('MCP server', server.name, server)
  end
  return lines
end

function M.check()
  vim.health.start('agent-sidecar')
  local lines
  require('agent-sidecar.task').run(function()
    lines = check_sidecar()
  end)
  vim.wait(timeout_ms, function()
    return lines ~= nil
  end, 10)
  for _, line in ipairs(lines or { { vim.health.error, 'The sidecar does not answer.' } }) do
    line[1](line[2], line[3])
  end
  vim.health.info('`agent-sidecar doctor` also checks keys and the sandbox of each machine.')
end

return M
