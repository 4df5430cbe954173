-- The buffer in which a thread's next message is written.
local History = require('agent-sidecar.history')
local commands = require('agent-sidecar.commands')
local drafts = require('agent-sidecar.drafts')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api
local namespace = api.nvim_create_namespace('agent-sidecar.prompt')

--- @class agent.Prompt
--- @field private thread agent.Thread
--- @field private attachments agent.Input[]
--- @field private history agent.History
--- @field private buf? integer
--- @field private key? string under which its draft was last read or written
local Prompt = {}
Prompt.__index = Prompt

--- @param thread agent.Thread
--- @return agent.Prompt
function Prompt.new(thread)
  return setmetatable(
    { thread = thread, attachments = {}, history = History.new(thread.root) },
    Prompt
  )
end

--- A thread without turns cannot be resumed, so its draft belongs to the folder.
--- @private
--- @return string
function Prompt:draft_key()
  return self.thread.has_turns and self.thread.id or self.key or self.thread.root
end

--- @private
--- @return string[]
function Prompt:lines()
  return api.nvim_buf_get_lines(self:buffer(), 0, -1, true)
end

function Prompt:save()
  if self.buf and api.nvim_buf_is_loaded(self.buf) then
    local key = self:draft_key()
    local unsent = self.history:draft(table.concat(self:lines(), '\n'))
    drafts.write(key, { lines = vim.split(unsent, '\n'), attachments = self.attachments })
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
--- @param thread agent.Thread
--- @param message string
--- @return (async fun())? command of ours that the message is, if it is /NAME with or without arguments
local function command_in(thread, message)
  local name, rest = (message .. ' '):match('^/(%a[%w-]*)%s(.*)$')
  if not name then
    return nil
  end
  name = name == 'review' and 'code-review' or name -- as in every other client
  if not commands.subcommands[name] then
    for _, command in ipairs(require('agent-sidecar.completion').sidecar_commands(thread)) do
      if command.name == name then
        return nil
      end
    end
  end
  local call = { words = vim.split(rest, '%s+', { trimempty = true }), text = vim.trim(rest) }
  local problem = commands.check(name, call)
  if problem then
    task.fail('/%s %s. /help lists them, and a space before the / sends it as text.', name, problem)
  end
  return function()
    commands.subcommands[name].run(call)
  end
end

--- @async
function Prompt:send()
  local message = table.concat(self:lines(), '\n'):gsub('^%s*\n', ''):gsub('%s+$', '')
  if message == '' then
    return
  end
  local typed = self:lines()
  local command, attachments = command_in(self.thread, message), self.attachments
  if not vim.deep_equal(typed, self:lines()) then
    return -- sent or edited while its command was looked up
  end
  self:set({}, command and attachments or {})
  if vim.fn.pumvisible() == 1 then
    vim.fn.complete(1, {})
  end
  self.history:stop_browsing()
  if command then
    History.add(self.thread.root, message)
    command()
  else
    self.thread:send(message, attachments)
  end
end

--- Shows an earlier or later message, if the cursor has no line to move to that way.
--- @async
--- @private
--- @param direction 1|-1 up or down
function Prompt:browse(direction)
  local edge = direction == 1 and 1 or vim.fn.line('$')
  if vim.fn.pumvisible() == 1 or vim.fn.line('.') ~= edge then
    return api.nvim_feedkeys(vim.keycode(direction == 1 and '<Up>' or '<Down>'), 'ni', false)
  end
  local shown = self:lines()
  local message = self.history:browse(direction, table.concat(shown, '\n'))
  if message and api.nvim_get_current_buf() == self.buf and vim.deep_equal(shown, self:lines()) then
    api.nvim_buf_set_lines(self.buf, 0, -1, true, vim.split(message, '\n'))
    vim.b.agent_recalled = vim.b.changedtick -- no completion menu is wanted for it
    vim.fn.cursor(direction == 1 and 1 or vim.fn.line('$'), vim.v.maxcol)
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
  local function browse(direction)
    return function()
      self:browse(direction)
    end
  end
  ui.bind(buf, 'prompt', {
    send = { 'Send', send },
    send_insert = { 'Send, in Insert mode', send, mode = 'i' },
    earlier = { 'Show an earlier message', browse(1), mode = { 'n', 'i' } },
    later = { 'Show a later message', browse(-1), mode = { 'n', 'i' } },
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
