-- What the user can look up: a turn's frozen settings, MCP servers, skills, configuration and the log.
local panel = require('agent-sidecar.panel')
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- @param selection agent.Selection
--- @return string
local function describe_selection(selection)
  local config = selection.config or {}
  local own = config.state and config.state ~= 'fromThread' and (config.sandboxMode or config.state)
  local folder = selection.cwd and text.path(selection.cwd)
    or selection.belowHome and '~/' .. selection.belowHome
  return selection.environmentId
    .. (folder and ' in ' .. folder or '')
    .. (selection.mirror and ', a mirror' or '')
    .. (own and ' (' .. own .. ')' or '')
end

--- @async
--- @param turn_id? string by default, the latest
function M.context(turn_id)
  local turn = threads.current():call('agent/turn/context', { turnId = turn_id })
  local settings, timing, usage, lines = turn.settings, turn.timing, turn.usage, {}
  local function row(name, values)
    for i, value in ipairs(type(values) == 'table' and values or { values }) do
      lines[#lines + 1] = { { (' %-11s'):format(i == 1 and name or ''), 'AgentMuted' }, { value } }
    end
  end
  local hosts = #settings.network.allow > 0 and table.concat(settings.network.allow, ', ')

  row('Status', turn.status)
  row('Error', text.lines(turn.error or ''))
  row('Model', settings.model .. ' from ' .. settings.provider)
  row('Effort', settings.reasoningEffort or 'default')
  row('Mode', settings.mode)
  row('Approvals', settings.approvalPolicy)
  row('Sandbox', settings.sandboxMode .. (turn.fullAccess and ' (full access)' or ''))
  row('Network', settings.network.enabled and 'open' or hosts or 'closed')
  row('Machines', vim.tbl_map(describe_selection, settings.environments))
  row('Rules', turn.ruleFiles)
  row('Skills', turn.skills)
  row('Time', {
    ('%s in %s'):format(text.duration(timing.totalMs), text.count(timing.steps, 'step')),
    'model ' .. text.duration(timing.modelMs),
    'tools ' .. text.duration(timing.toolsMs),
    'waiting for you ' .. text.duration(timing.waitingMs),
    ('retrying %s (%s)'):format(text.duration(timing.retryMs), text.count(timing.retries, 'time')),
  })
  row('Tokens', ('%d in (%d cached), %d out'):format(usage.input, usage.cachedInput, usage.output))
  row('Date', turn.date .. ' ' .. turn.timeZone)
  row('Turn', turn.turnId)
  row('Trace', turn.traceId)
  ui.popup('Settings that this turn ran under', lines)
end

--- @async
function M.mcp()
  local groups, lines = { ready = 'AgentOk', failed = 'AgentError' }, {}
  for _, server in ipairs(threads.current():call('agent/mcp/list').servers) do
    lines[#lines + 1] = {
      { ' ' .. server.name .. ' ', 'AgentTitle' },
      { server.environmentId and server.environmentId .. ' ' or '', 'AgentMachine' },
      { server.status, groups[server.status] or 'AgentRunning' },
    }
    for _, line in ipairs(text.lines(server.error or '')) do
      lines[#lines + 1] = { { '   ' .. line, 'AgentError' } }
    end
    if server.needsSignIn then
      lines[#lines + 1] = { { '   :Agent mcp ' .. server.name, 'AgentKey' }, { ' signs in' } }
    end
    if #server.tools > 0 then
      lines[#lines + 1] = { { '   ' .. table.concat(server.tools, ', '), 'AgentMuted' } }
    end
  end
  if #lines == 0 then
    task.fail('There are no MCP servers. Add an [mcp_servers.NAME] table to config.toml.')
  end
  ui.popup('MCP servers', lines)
end

--- Lets the user pick a skill, and names it in the prompt.
--- @async
function M.skills()
  local thread = threads.current()
  local skills = thread:call('agent/skill/list').skills
  if #skills == 0 then
    task.fail('No skills were found.')
  end
  local skill = task.pick('Skill', skills, function(skill)
    return ('$%s  %s  %s'):format(skill.name, skill.environmentId, skill.description)
  end)
  local buf = thread.prompt:buffer()
  local last = vim.api.nvim_buf_get_lines(buf, -2, -1, true)[1]
  vim.api.nvim_buf_set_lines(
    buf,
    -2,
    -1,
    true,
    { last:gsub('%S$', '%0 ') .. '$' .. skill.name .. ' ' }
  )
  panel.focus_prompt()
end

--- @async
--- @param name? string of a file in the sidecar's configuration folder
function M.config(name)
  -- Any request starts the sidecar, and this one works while the configuration is broken.
  sidecar.try('agent/environment/list')
  local folder = (sidecar.running() or error({})).config_dir
  vim.fn.mkdir(folder, 'p', '0700')
  panel.leave()
  vim.cmd('split ' .. vim.fn.fnameescape(folder .. '/' .. (name or 'config.toml')))
end

function M.help()
  panel.leave()
  vim.cmd('stopinsert | help :Agent')
end

--- @async
function M.log()
  if vim.fn.filereadable(sidecar.log_path()) == 0 then
    task.fail('There is no log, as the sidecar has not run yet.')
  end
  panel.leave()
  vim.cmd('sview + ' .. vim.fn.fnameescape(sidecar.log_path()))
end

return M
