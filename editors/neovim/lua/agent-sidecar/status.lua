-- How the agent stands, for status lines and the panel's window bars.
local sidecar = require('agent-sidecar.sidecar')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- @type table<string, agent.Environment>
M.environments = {}

--- @class agent.Status
--- @field state 'starting'|'idle'|'working'|'retrying'|'approval'|'stopped'
--- @field approvals integer
--- @field environments agent.Environment[] those selected, the primary first
--- @field pending string[]
--- @field full_access boolean
--- @field in_worktree boolean
--- @field context_tokens integer
--- @field context_window integer
--- @field cost_usd? number
--- @field folder string
--- @field thread_id? string
--- @field title? string
--- @field settings? agent.Settings

--- @param thread? agent.Thread by default, the current one
--- @return agent.Status
function M.get(thread)
  thread = thread or threads.current()
  local approvals = require('agent-sidecar.approvals').count()
  local state = thread.state or {}
  return {
    state = (sidecar.failure or thread.refused) and 'stopped'
      or approvals > 0 and 'approval'
      or (thread:connecting() or not sidecar.running()) and 'starting'
      or thread.retry and 'retrying'
      or thread:working() and 'working'
      or 'idle',
    approvals = approvals,
    environments = vim.tbl_map(function(selection)
      return M.environments[selection.environmentId] or { id = selection.environmentId }
    end, state.settings and state.settings.environments or {}),
    pending = state.pending or {},
    full_access = state.fullAccess or false,
    in_worktree = state.inWorktree or false,
    context_tokens = state.contextTokens or 0,
    context_window = state.contextWindow or 0,
    cost_usd = state.costUsd,
    folder = thread.root,
    thread_id = state.threadId,
    title = state.title,
    settings = state.settings,
  }
end

--- @param status agent.Status
--- @return agent.Chunk
local function state_of(status)
  if status.state == 'approval' then
    return { text.count(status.approvals, 'approval') .. ' waiting', 'AgentWarning' }
  end
  local groups = { working = 'AgentRunning', retrying = 'AgentWarning', stopped = 'AgentError' }
  return { status.state, groups[status.state] or 'AgentMuted' }
end

--- @param environment agent.Environment
--- @return agent.Chunk
local function machine(environment)
  if (environment.status or 'ready') == 'ready' then
    return { environment.id, 'AgentMachine' }
  end
  local group = environment.status == 'failed' and 'AgentError' or 'AgentWarning'
  return { ('%s (%s)'):format(environment.id, environment.status), group }
end

--- Not a percentage, because status line plugins read % as an escape.
--- @param status agent.Status
--- @return string?
local function context(status)
  if status.context_tokens > 0 then
    local cost = status.cost_usd and ' ' .. text.dollars(status.cost_usd) or ''
    return text.tokens(status.context_tokens) .. '/' .. text.tokens(status.context_window) .. cost
  end
end

--- @return string
function M.line()
  local status = M.get()
  local parts = { 'agent: ' .. state_of(status)[1] }
  for i, environment in ipairs(status.environments) do
    if i == 1 or (environment.status or 'ready') ~= 'ready' then
      parts[#parts + 1] = machine(environment)[1]
    end
  end
  parts[#parts + 1] = status.settings and status.settings.mode == 'plan' and 'plan' or nil
  parts[#parts + 1] = status.in_worktree and 'worktree' or nil
  parts[#parts + 1] = context(status)
  parts[#parts + 1] = #status.pending > 0 and 'pending: ' .. text.settings(status.pending) or nil
  parts[#parts + 1] = status.full_access and 'FULL ACCESS' or nil
  return text.one_line(table.concat(parts, ' · '))
end

--- What the next message will run under, the most important first.
--- @param status agent.Status
--- @param settings agent.Settings
--- @return agent.Chunk[]
local function rules(status, settings)
  local access = status.full_access and { 'FULL ACCESS', 'AgentError' }
    or { settings.sandboxMode, 'AgentMuted' }
  local chunks = { settings.mode == 'plan' and { 'plan', 'AgentRunning' } or access }
  for i, environment in ipairs(status.environments) do
    vim.list_extend(chunks, { { i == 1 and ' · ' or ' ', 'AgentMuted' }, machine(environment) })
  end
  local model = settings.model ~= '' and settings.model or 'no model'
  local effort = settings.reasoningEffort and ' ' .. settings.reasoningEffort or ''
  local schema = settings.outputSchema and ' · schema' or ''
  return vim.list_extend(chunks, { { ' · ' .. model .. effort .. schema, 'AgentMuted' } })
end

--- @param thread agent.Thread
--- @param chat integer window
--- @param prompt integer window
function M.draw_bars(thread, chat, prompt)
  local status = M.get(thread)
  local title, used = status.title ~= '' and status.title or 'New thread', context(status)
  local roomy = vim.api.nvim_win_get_width(chat) >= 50
  local standing = { { roomy and used and used .. ' · ' or '', 'AgentMuted' }, state_of(status) }
  local folder = vim.fn.fnamemodify(status.folder, ':~:t') .. '/ '
  local place = thread.parent and 'subagent ' or status.in_worktree and 'worktree ' or ''
  ui.set_bar(
    chat,
    { { folder, 'AgentMachine' }, { place, 'AgentWarning' }, { title, 'AgentTitle' } },
    standing
  )
  ui.set_bar(prompt, status.settings and rules(status, status.settings) or {}, {})
end

local scheduled = false

--- Announces a change, once for all that happen together.
function M.changed()
  if not scheduled then
    scheduled = true
    vim.schedule(function()
      scheduled = false
      ui.emit('AgentStatusChanged')
      vim.cmd('redrawstatus!')
    end)
  end
end

return M
