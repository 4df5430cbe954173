-- One conversation, as far as the editor knows it.
local Prompt = require('agent-sidecar.prompt')
local Transcript = require('agent-sidecar.transcript')
local buffers = require('agent-sidecar.buffers')
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local tools = require('agent-sidecar.tools')
local ui = require('agent-sidecar.ui')

--- @class agent.Queued
--- @field message string
--- @field attachments agent.Input[]
--- @field item_id? string the id that it will have, once the sidecar has answered
--- @field turn_id? string the turn that it will join
--- @field started table<string, true> the items that started, and turns that ended, before that answer

--- @class agent.Thread
--- @field root string its local folder
--- @field id? string nil until the sidecar has started it
--- @field state? agent.State
--- @field parent? agent.Thread the one from which it was opened, if it is a subagent's
--- @field wants_worktree? boolean
--- @field connected boolean whether the running sidecar has it open
--- @field refused? boolean whether the last try to open it failed
--- @field has_turns boolean
--- @field failed? boolean whether its last turn did
--- @field retry? agent.Retry
--- @field waited_ms? integer how long the model has shown nothing, once that is long
--- @field queued agent.Queued[] messages that have yet to join the running turn
--- @field transcript agent.Transcript
--- @field prompt agent.Prompt
--- @field private chosen table the settings that the user has changed
--- @field private waiting function[] for it to be connected
local Thread = {}
Thread.__index = Thread

--- @param root string
--- @return agent.Thread
function Thread.new(root)
  local self = setmetatable({ root = root, connected = false, has_turns = false }, Thread)
  self.queued, self.chosen, self.waiting = {}, {}, {}
  self.transcript = Transcript.new(self)
  self.prompt = Prompt.new(self)
  return self
end

--- @private
function Thread:changed()
  self.transcript:refresh_footer()
  require('agent-sidecar.status').changed()
end

--- @param state agent.State
function Thread:set_state(state)
  self.id, self.state = state.threadId, state
  self:changed()
end

--- @param retry? agent.Retry
function Thread:set_retry(retry)
  self.retry = retry
  self:changed()
end

--- @param waited_ms integer 0 once the wait is over
function Thread:set_wait(waited_ms)
  self.waited_ms = waited_ms > 0 and waited_ms or nil
  self:changed()
end

--- Takes over a thread that the sidecar has just opened.
--- @param snapshot agent.Snapshot
function Thread:load(snapshot)
  self.connected, self.has_turns = true, #snapshot.turns > 0
  self.failed = self.has_turns and snapshot.turns[#snapshot.turns].status == 'failed'
  self.transcript:load(snapshot)
  snapshot.turns = nil
  self:set_state(snapshot)
  if self.parent then
    return -- its changes and its tools are its parent's
  end
  require('agent-sidecar.hunks').refresh(self)
  local declared = tools.declare()
  local differ = #declared > 0 or #snapshot.settings.dynamicTools > 0
  if differ and not snapshot.otherClients then -- whose tools those are
    local params = { threadId = self.id, settings = { dynamicTools = declared } }
    task.run(sidecar.call, 'agent/thread/update', params)
  end
end

--- @async
--- @private
--- @return agent.Error?
function Thread:open()
  if self.has_turns then
    local snapshot, err = sidecar.try('agent/thread/resume', { threadId = self.id })
    return err or self:load(snapshot)
  end
  -- A thread without turns is not stored, so what the user chose for it is chosen again.
  local settings = vim.tbl_extend('force', self.chosen, { dynamicTools = tools.declare() })
  local params = { settings = settings, workspace = vim.uri_from_fname(self.root) }
  params.worktree = self.wants_worktree
  local state, err = sidecar.try('agent/thread/start', params)
  if not err then
    self.connected = true
    self:set_state(state)
  end
  return err
end

--- Has the sidecar start or resume the thread, unless it has. Callers go on in the order they
--- came, so that a message cannot overtake the settings chosen before it.
--- @async
--- @return agent.Error?
function Thread:connect()
  if self.connected then
    return nil
  end
  return (
    task.await(function(done)
      table.insert(self.waiting, done)
      if #self.waiting == 1 then
        task.run(function()
          local err, waiting = self:open(), self.waiting
          self.waiting, self.refused = {}, err ~= nil
          self:changed()
          for _, resume in ipairs(waiting) do
            resume(err)
          end
        end)
      end
    end)
  )
end

--- @return boolean
function Thread:connecting()
  return #self.waiting > 0
end

--- Notes that the sidecar is gone, and all that ran with it.
function Thread:disconnect()
  self.connected, self.retry, self.waited_ms = false, nil, nil
  if self.state then
    self.state.activeTurnId, self.state.pending = nil, {}
  end
  self:return_queued()
  self.transcript:interrupt()
  self:changed()
end

--- Sends a request about this thread.
--- @async
--- @param method string
--- @param params? table
--- @return any result
--- @return agent.Error? err
function Thread:try(method, params)
  local err = self:connect()
  if err then
    return nil, err
  end
  buffers.sync_all()
  return sidecar.try(method, vim.tbl_extend('error', params or {}, { threadId = self.id }))
end

--- Like try, but a refusal ends the task and is shown to the user.
--- @async
--- @param method string
--- @param params? table
--- @return any result
function Thread:call(method, params)
  local result, err = self:try(method, params)
  return err and error(err) or result
end

--- @async
--- @return agent.Settings settings of the next turn
function Thread:settings()
  local err = self:connect()
  return err and error(err) or self.state.settings
end

--- @async
--- @param settings table those to change
--- @return agent.State
function Thread:update(settings)
  local state = self:call('agent/thread/update', { settings = settings })
  self.chosen = vim.tbl_extend('force', self.chosen, settings)
  return state
end

--- @return string? folder in which it works, if that is in a worktree
function Thread:worktree()
  local state = self.state
  for _, selection in ipairs(state and state.inWorktree and state.settings.environments or {}) do
    if selection.environmentId == 'local' then
      return text.path(selection.cwd)
    end
  end
end

--- @return boolean
function Thread:working()
  return self.state ~= nil and self.state.activeTurnId ~= nil
end

--- Starts a turn or steers the running one. A refused message goes back to the prompt.
--- @async
--- @param message string
--- @param attachments agent.Input[]
--- @return string turn_id
function Thread:send(message, attachments)
  local input = vim.list_extend({ { type = 'text', text = message } }, attachments)
  local queued = { message = message, attachments = attachments, started = {} }
  table.insert(self.queued, queued)
  require('agent-sidecar.history').add(self.root, message)
  self:changed()
  self.transcript:scroll_to_end()
  local editor = require('agent-sidecar.attachments').view()
  local result, err = self:try('agent/turn/steer', { input = input, editor = editor })
  if err then
    if self:dequeue(queued) then
      self.prompt:restore(message, attachments)
    end
    if vim.tbl_get(err, 'data', 'noModel') then
      task.fail('%s\n:Agent login stores a key; :Agent model picks a model.', err.message)
    end
    error(err)
  end
  queued.item_id, queued.turn_id = result.itemId, result.turnId
  if queued.started[result.itemId] then
    self:dequeue(queued)
  elseif queued.started[result.turnId] then
    self:return_blocked(result.turnId)
  end
  return result.turnId
end

--- @private
--- @param message agent.Queued
--- @return boolean found
function Thread:dequeue(message)
  for i, queued in ipairs(self.queued) do
    if queued == message then
      table.remove(self.queued, i)
      self:changed()
      return true
    end
  end
  return false
end

--- @private
function Thread:return_queued()
  for queued in vim.iter(self.queued):rev() do
    self.prompt:restore(queued.message, queued.attachments)
  end
  self.queued = {}
end

--- A message that has not joined its turn by the end of that was blocked by a hook.
--- @private
--- @param turn_id string
function Thread:return_blocked(turn_id)
  for queued in vim.iter(vim.list_slice(self.queued)):rev() do
    queued.started[turn_id] = true
    if queued.turn_id == turn_id and self:dequeue(queued) then
      self.prompt:restore(queued.message, queued.attachments)
    end
  end
end

function Thread:start_turn()
  if not self.has_turns then
    self.has_turns = true
    self.transcript:refresh_header()
  end
end

--- @param turn_id string
--- @param item agent.Item
function Thread:start_item(turn_id, item)
  if item.type == 'userMessage' then
    for _, queued in ipairs(vim.list_slice(self.queued)) do
      if queued.item_id == item.id then
        self:dequeue(queued)
      elseif not queued.item_id then
        queued.started[item.id] = true
      end
    end
  end
  if self.retry then
    self:set_retry(nil)
  end
  self.transcript:put(turn_id, item)
end

--- @param outcome agent.Outcome
function Thread:end_turn(outcome)
  self.failed = outcome.status == 'failed'
  self:return_blocked(outcome.turnId)
  self.transcript:end_turn(outcome)
  self:set_retry(nil)
  if not self.transcript:visible() and not self.transcript:is_undo(outcome.turnId) then
    local level = outcome.status == 'failed' and vim.log.levels.ERROR or vim.log.levels.INFO
    ui.notify(('Agent %s: %s'):format(outcome.status, outcome.error or self.state.title), level)
  end
end

--- Tells the user something: in full in the chat and, if that is out of sight, in brief.
--- @param message string
--- @param level? integer
function Thread:report(message, level)
  self.transcript:note(message, level)
  if not self.transcript:visible() then
    ui.notify(message, level)
  end
end

return Thread
