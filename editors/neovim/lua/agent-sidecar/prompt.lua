-- The buffer in which a thread's next message is written.
local drafts = require('agent-sidecar.drafts')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api
local namespace = api.nvim_create_namespace('agent-sidecar.prompt')

--- @class agent.Prompt
--- @field private thread agent.Thread
--- @field private attachments agent.Input[]
--- @field private buf? integer
--- @field private key? string under which its draft was last read or written
local Prompt = {}
Prompt.__index = Prompt

--- @param thread agent.Thread
--- @return agent.Prompt
function Prompt.new(thread)
  return setmetatable({ thread = thread, attachments = {} }, Prompt)
end

--- A thread without turns cannot be resumed, so its draft belongs to the folder.
--- @private
--- @return string
function Prompt:draft_key()
  return self.thread.has_turns and self.thread.id or self.key or vim.fn.getcwd()
end

--- @private
--- @return string[]
function Prompt:lines()
  return api.nvim_buf_get_lines(self:buffer(), 0, -1, true)
end

function Prompt:save()
  if self.buf and api.nvim_buf_is_loaded(self.buf) then
    local key = self:draft_key()
    drafts.write(key, { lines = self:lines(), attachments = self.attachments })
    if key ~= self.key then
      drafts.remove(self.key)
      self.key = key
    end
  end
end

--- @private
function Prompt:show_attachments()
  api.nvim_buf_clear_namespace(self.buf, namespace, 0, -1)
  local lines = vim.tbl_map(function(input)
    return { { '+ ' .. text.one_line(text.attachment(input)), 'AgentMuted' } }
  end, self.attachments)
  local last = api.nvim_buf_line_count(self.buf) - 1
  api.nvim_buf_set_extmark(self.buf, namespace, last, 0, { virt_lines = lines })
end

--- @private
--- @param lines string[]
--- @param attachments agent.Input[]
function Prompt:set(lines, attachments)
  local buf = self:buffer()
  if not vim.deep_equal(lines, self:lines()) then
    api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  end
  self.attachments = attachments
  self:show_attachments()
  self:save()
end

--- @param input agent.Input
function Prompt:attach(input)
  self:set(self:lines(), vim.list_extend(self.attachments, { input }))
end

--- Puts back a message that could not be sent, before whatever was typed since.
--- @param message string
--- @param attachments agent.Input[]
function Prompt:restore(message, attachments)
  if message ~= '' or #attachments > 0 then
    local lines = text.lines(message .. '\n' .. table.concat(self:lines(), '\n'))
    self:set(
      message == '' and self:lines() or lines,
      vim.list_extend(attachments, self.attachments)
    )
  end
end

--- @async
function Prompt:send()
  local message = table.concat(self:lines(), '\n'):gsub('^%s*\n', ''):gsub('%s+$', '')
  if message ~= '' then
    local attachments = self.attachments
    self:set({}, {})
    if vim.fn.pumvisible() == 1 then
      vim.fn.complete(1, {})
    end
    self.thread:send(message, attachments)
  end
end

--- @return integer buf
function Prompt:buffer()
  if self.buf and api.nvim_buf_is_loaded(self.buf) then
    return self.buf
  end
  self:discard_buffer()
  local buf = ui.scratch('prompt')
  self.buf, self.key = buf, self:draft_key()
  vim.bo[buf].modifiable = true
  local draft = drafts.read(self.key)
  self:set(draft.lines, draft.attachments)
  vim.bo[buf].undolevels = vim.go.undolevels

  local function send()
    self:send()
  end
  ui.bind(buf, 'prompt', {
    send = { 'Send', send },
    send_insert = { 'Send, in Insert mode', send, mode = 'i' },
    detach = {
      'Remove the attachments',
      function()
        self:set(self:lines(), {})
      end,
    },
    approval = ui.command('Go to the approval', 'approval'),
    stop = ui.command('Stop the turn', 'stop'),
    close = ui.command('Close the chat', 'toggle'),
  })
  api.nvim_create_autocmd({ 'TextChanged', 'InsertLeave', 'CursorHoldI', 'BufUnload' }, {
    buffer = buf,
    callback = function()
      self:save()
    end,
  })
  api.nvim_create_autocmd({ 'TextChanged', 'TextChangedI' }, {
    buffer = buf,
    callback = function()
      self:show_attachments()
    end,
  })
  require('agent-sidecar.completion').attach(self.thread, buf)
  vim.bo[buf].filetype = 'agentprompt'
  return buf
end

function Prompt:discard_buffer()
  if self.buf and api.nvim_buf_is_valid(self.buf) then
    api.nvim_buf_delete(self.buf, { force = true })
  end
  self.buf = nil
end

return Prompt
