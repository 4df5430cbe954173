-- A thread's chat buffer: a list of blocks, redrawn in batches and only where they changed.
local render = require('agent-sidecar.render')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api

local frame_ms = 30
-- Of a running command; once it ends, the sidecar sends the output that it kept.
local live_output_lines = 2000
-- Neovim lays out a whole line to draw any part of it. Longer prose is broken, live output cut.
local max_line_bytes = 3000

--- @class agent.Block
--- @field kind 'header'|'item'|'outcome'|'note'|'footer'
--- @field turn_id? string
--- @field item? agent.Item
--- @field outcome? agent.Outcome
--- @field level? integer of a note
--- @field lines string[] its text so far
--- @field source? string a finished answer that has code blocks, with no line broken
--- @field dropped? integer how many earlier lines were let go
--- @field returned? boolean whether its output ends in a carriage return
--- @field waiting? boolean whether an approval holds it up
--- @field unfolded? boolean
--- @field superseded? boolean whether a later plan replaced it
--- @field shown? string[] its lines in the buffer

--- @class agent.Transcript
--- @field thread agent.Thread
--- @field more boolean whether the sidecar has earlier turns
--- @field blocks agent.Block[] a header, the conversation and a footer
--- @field private by_item table<string, agent.Block>
--- @field private plan? agent.Block
--- @field private dirty table<agent.Block, true>
--- @field private scheduled? boolean
--- @field private buf? integer
local Transcript = {}
Transcript.__index = Transcript

--- @param thread agent.Thread
--- @return agent.Transcript
function Transcript.new(thread)
  local self = setmetatable({ thread = thread }, Transcript)
  self:load({ turns = {}, more = false })
  return self
end

--- @return boolean
function Transcript:has_buffer()
  return self.buf ~= nil and api.nvim_buf_is_loaded(self.buf)
end

--- @return integer buf
function Transcript:buffer()
  if not self:has_buffer() then
    self:discard_buffer()
    self.buf = ui.scratch('chat')
    require('agent-sidecar.chat').attach(self, self.buf)
    self:redraw_all()
  end
  return self.buf
end

function Transcript:discard_buffer()
  if self.buf and api.nvim_buf_is_valid(self.buf) then
    api.nvim_buf_delete(self.buf, { force = true })
  end
  self.buf = nil
end

--- @return boolean
function Transcript:visible()
  return self:has_buffer() and vim.fn.bufwinid(self.buf) ~= -1
end

--- @return boolean
function Transcript:shown_anywhere()
  return self:has_buffer() and #vim.fn.win_findbuf(self.buf) > 0
end

--- @private
function Transcript:redraw_all()
  self.dirty = {}
  if not self:has_buffer() then
    return
  end
  local all = {}
  for i, block in ipairs(self.blocks) do
    local lines = render.block(block, self.blocks[i - 1], self)
    block.shown = vim.tbl_map(ui.plain, lines)
    vim.list_extend(all, lines)
  end
  ui.write(self.buf, 0, -1, all)
  require('agent-sidecar.chat').highlight_fences(self.buf, all)
end

--- Rewrites the lines of one block that differ from those shown.
--- @private
--- @param index integer
--- @param row integer where the block starts, from 0
function Transcript:redraw_block(index, row)
  local block = self.blocks[index]
  local lines = render.block(block, self.blocks[index - 1], self)
  local old, new = block.shown or {}, vim.tbl_map(ui.plain, lines)
  local first, old_last, new_last = text.difference(old, new)
  block.shown = new
  if first <= math.max(old_last, new_last) then
    local changed = vim.list_slice(lines, first, new_last)
    ui.write(self.buf, row + first - 1, row + old_last, changed)
    require('agent-sidecar.chat').highlight_fences(self.buf, changed)
  end
end

--- Brings the buffer up to date. Windows that showed its end keep doing so,
--- except the one that the user is in.
function Transcript:flush()
  if not self:has_buffer() or not next(self.dirty) then
    return
  end
  local row = api.nvim_buf_line_count(self.buf)
  local following = vim.tbl_filter(function(win)
    return api.nvim_win_get_cursor(win)[1] == row or vim.fn.line('w$', win) == row
  end, vim.fn.win_findbuf(self.buf))

  -- From the end, where nearly all changes are.
  for index = #self.blocks, 1, -1 do
    local block = self.blocks[index]
    row = row - #(block.shown or {})
    if self.dirty[block] then
      self.dirty[block] = nil
      self:redraw_block(index, row)
      if not next(self.dirty) then
        break
      end
    end
  end
  vim.tbl_map(ui.scroll_to_end, following)
end

--- Has a block redrawn with the next frame.
--- @param block agent.Block
function Transcript:touch(block)
  self.dirty[block] = true
  if not self.scheduled then
    self.scheduled = true
    vim.defer_fn(function()
      self.scheduled = false
      self:flush()
    end, frame_ms)
  end
end

function Transcript:refresh_footer()
  self:touch(self.blocks[#self.blocks])
end

--- The block after the header goes with it, as it is set off by a blank line or not.
function Transcript:refresh_header()
  self:touch(self.blocks[1])
  self:touch(self.blocks[2])
end

function Transcript:scroll_to_end()
  for _, win in ipairs(self:has_buffer() and vim.fn.win_findbuf(self.buf) or {}) do
    ui.scroll_to_end(win)
  end
end

--- @private
--- @param block agent.Block
--- @return agent.Block
function Transcript:append(block)
  table.insert(self.blocks, #self.blocks, block)
  self:touch(block)
  return block
end

--- Adds text to the last of the lines, breaking what grows too long after a space if there is one.
--- @param lines string[]
--- @param piece string
local function add_prose(lines, piece)
  local rest, from = table.remove(lines) .. piece, 1
  while #rest - from >= max_line_bytes do
    local head = rest:sub(from, from + max_line_bytes - 1)
    head = head:match('^.+ ') or head:match('^(.+)[^\128-\191]') or head
    lines[#lines + 1], from = head, from + #head
  end
  lines[#lines + 1] = rest:sub(from)
end

--- @param block agent.Block
--- @param delta string
local function extend(block, delta)
  local lines, is_output = block.lines, block.item.type == 'command'
  lines[1] = lines[1] or ''
  for piece, ending in delta:gmatch('([^\r\n]*)([\r\n]?)') do
    if piece ~= '' and is_output then
      lines[#lines] = (block.returned and piece or lines[#lines] .. piece):sub(1, max_line_bytes)
      block.returned = false
    elseif piece ~= '' then
      add_prose(lines, piece)
    end
    if ending == '\n' then
      lines[#lines + 1] = ''
    elseif ending == '\r' then
      block.returned = is_output
    end
  end
  if is_output and #lines > 2 * live_output_lines then
    local surplus = #lines - live_output_lines - 1 -- the last has not ended, and may be empty
    block.dropped = (block.dropped or 0) + surplus
    block.lines = vim.list_slice(lines, surplus + 1)
  end
end

--- Adds an item, or replaces it and its text.
--- @param turn_id string
--- @param item agent.Item
function Transcript:put(turn_id, item)
  local block = self.by_item[item.id]
  if not block then
    block = self:append({ kind = 'item', turn_id = turn_id, lines = {} })
    self.by_item[item.id] = block
    if item.type == 'plan' then
      if self.plan and self.plan.turn_id == turn_id then
        self.plan.superseded = true
        self:touch(self.plan)
      end
      self.plan = block
    end
  end
  block.item, block.lines, block.dropped, block.returned = item, {}, nil, nil
  if item.status == 'running' or item.type == 'agentMessage' then
    extend(block, item.text or '')
  else
    block.lines = text.lines(item.text or '')
  end
  local fenced = item.type == 'agentMessage'
    and item.status ~= 'running'
    and (item.text or ''):find('```')
  block.source, item.text = fenced and item.text or nil, nil
  self:touch(block)
end

--- Replaces an item, but not its text.
--- @param item agent.Item
function Transcript:update(item)
  local block = self.by_item[item.id]
  if block then
    block.item = item
    self:touch(block)
  end
end

--- @param item_id string
--- @param delta string
function Transcript:extend(item_id, delta)
  local block = self.by_item[item_id]
  if block then
    extend(block, delta)
    self:touch(block)
  end
end

--- @param item_id string
--- @param waiting boolean
function Transcript:set_waiting(item_id, waiting)
  local block = self.by_item[item_id]
  if block then
    block.waiting = waiting
    self:touch(block)
  end
end

--- An undo comes as a turn of its own, whose end is no news.
--- @param turn_id string of the turn that is last
--- @return boolean
function Transcript:is_undo(turn_id)
  local last = self.blocks[#self.blocks - 1]
  return last.turn_id == turn_id and vim.tbl_get(last, 'item', 'type') == 'undo'
end

--- @param outcome agent.Outcome
function Transcript:end_turn(outcome)
  if not self:is_undo(outcome.turnId) then
    self:append({ kind = 'outcome', turn_id = outcome.turnId, outcome = outcome, lines = {} })
  end
end

--- Adds a message of the plugin's own, unless it was the last thing said.
--- @param message string
--- @param level? integer
function Transcript:note(message, level)
  local lines = text.lines(message)
  if not vim.deep_equal(self.blocks[#self.blocks - 1].lines, lines) then
    self:append({ kind = 'note', lines = lines, level = level })
  end
end

--- @private
--- @param page agent.Page
function Transcript:add_page(page)
  self.more = page.more
  for _, turn in ipairs(page.turns) do
    for _, item in ipairs(turn.items) do
      self:put(turn.turnId, item)
    end
    turn.items = nil
    if turn.status ~= 'running' then
      self:end_turn(turn)
    end
  end
end

--- Starts afresh from a thread's latest turns.
--- @param page agent.Page
function Transcript:load(page)
  self.blocks = { { kind = 'header', lines = {} }, { kind = 'footer', lines = {} } }
  self.by_item, self.dirty, self.plan = {}, {}, nil
  self:add_page(page)
  self:redraw_all()
  self:scroll_to_end()
end

--- Puts earlier turns before those shown.
--- @param page agent.Page
function Transcript:prepend(page)
  local later, plan = self.blocks, self.plan
  self.blocks = { table.remove(later, 1), later[#later] }
  self:add_page(page)
  table.remove(self.blocks)
  self.blocks, self.plan = vim.list_extend(self.blocks, later), plan
  self:redraw_all()
end

--- @return boolean
function Transcript:has_running_items()
  return vim.iter(self.blocks):any(function(block)
    return block.item ~= nil and block.item.status == 'running'
  end)
end

--- Marks all that is running as interrupted.
function Transcript:interrupt()
  for _, block in pairs(self.by_item) do
    if block.item.status == 'running' then
      block.item.status = 'interrupted'
      self:touch(block)
    end
  end
end

--- Iterates over the blocks in the buffer, each with the number of its first line.
--- @return fun(): agent.Block?, integer
function Transcript:positions()
  local index, row = 0, 1
  return function()
    index = index + 1
    local block, first = self.blocks[index], row
    row = row + #(block and block.shown or {})
    return block, first
  end
end

return Transcript
