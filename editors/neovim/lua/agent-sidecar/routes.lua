-- Where each message from the sidecar goes.
local approvals = require('agent-sidecar.approvals')
local buffers = require('agent-sidecar.buffers')
local files = require('agent-sidecar.files')
local sidecar = require('agent-sidecar.sidecar')
local status = require('agent-sidecar.status')
local task = require('agent-sidecar.task')
local terminal = require('agent-sidecar.terminal')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- @param handle fun(thread: agent.Thread, params: table)
--- @return fun(params: table)
local function on_thread(handle)
  return function(params)
    local thread = threads.find(params.threadId)
    if thread then
      handle(thread, params)
    end
  end
end

--- @param environment agent.Environment
local function environment_changed(environment)
  local before = status.environments[environment.id] or {}
  status.environments[environment.id] = environment
  status.changed()
  local adding = environment.id == require('agent-sidecar.machine_setup').adding
  if environment.status == 'failed' and environment.error ~= before.error and not adding then
    local message = ('%s is unreachable: %s'):format(environment.id, environment.error)
    threads.current():report(message, vim.log.levels.WARN)
  end
end

--- @type table<string, fun(params: table)>
M.notifications = {
  ['agent/thread/changed'] = on_thread(function(thread, state)
    thread:set_state(state)
  end),
  ['agent/thread/stale'] = on_thread(function(thread)
    approvals.abandon(thread.id)
    terminal.close_all(thread)
    task.run(threads.rejoin, thread)
  end),
  ['agent/turn/started'] = on_thread(function(thread, params)
    thread:start_turn()
    ui.emit('AgentTurnStarted', params)
  end),
  ['agent/turn/retrying'] = on_thread(function(thread, params)
    thread:set_retry(params)
  end),
  ['agent/turn/waiting'] = on_thread(function(thread, params)
    thread:set_wait(params.waitedMs)
  end),
  ['agent/turn/completed'] = on_thread(function(thread, params)
    thread:end_turn(params)
    require('agent-sidecar.closed_files').close_all()
    ui.emit('AgentTurnCompleted', params)
  end),
  ['agent/item/started'] = on_thread(function(thread, params)
    thread:start_item(params.turnId, params.item)
  end),
  ['agent/item/updated'] = on_thread(function(thread, params)
    thread.transcript:update(params.item)
    if params.item.type == 'command' then
      status.changed() -- it may have got its terminal
    end
  end),
  ['agent/item/delta'] = on_thread(function(thread, params)
    thread.transcript:extend(params.itemId, params.text)
  end),
  ['agent/item/completed'] = on_thread(function(thread, params)
    thread.transcript:put(params.turnId, params.item)
    if params.item.type == 'command' then
      files.reload(params.item.environmentId)
      status.changed()
    elseif params.item.findings then
      require('agent-sidecar.code_review').found(thread, params.item.findings)
    elseif params.item.tool and params.item.tool.threadId then
      files.reload(params.item.environmentId or 'local') -- a subagent's commands have no item here
    end
  end),
  ['agent/approval/resolved'] = function(params)
    approvals.withdraw(params.approvalId)
  end,
  ['agent/environment/changed'] = environment_changed,
  ['agent/files/changed'] = function(params)
    files.reload(params.environmentId)
    on_thread(require('agent-sidecar.hunks').files_changed)(params)
    require('agent-sidecar.review').refresh()
    ui.emit('AgentFilesChanged', params)
  end,
  ['agent/terminal/output'] = terminal.output,
  ['agent/terminal/closed'] = terminal.closed,
  ['agent/port/listening'] = on_thread(require('agent-sidecar.ports').offer),
  ['agent/warning'] = function(params)
    local thread = threads.find(params.threadId) or threads.current()
    thread:report(params.message, vim.log.levels.WARN)
  end,
}

--- Each runs in a coroutine of its own, so it may take its time.
--- @type table<string, async fun(params: table): table>
M.requests = {
  ['agent/approval/request'] = approvals.ask,
  ['agent/diagnostics/read'] = require('agent-sidecar.diagnostics').read,
  ['agent/tool/call'] = require('agent-sidecar.tools').call,
  ['workspace/applyEdit'] = buffers.apply_edit,
}

function M.started()
  buffers.start()
  require('agent-sidecar.quit').guard()
  task.run(function()
    for _, environment in ipairs(sidecar.call('agent/environment/list').environments) do
      -- A change that came ahead of the list may be newer than it.
      environment_changed(status.environments[environment.id] or environment)
    end
  end)
end

--- @param failure? string
function M.stopped(failure)
  buffers.stop()
  approvals.abandon()
  terminal.close_all()
  threads.disconnect()
  status.environments = {}
  status.changed()
  if failure then
    threads.current():report(failure, vim.log.levels.ERROR)
  end
end

return M
