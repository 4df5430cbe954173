-- A tab page in diff mode that goes through changed files, whatever machine they are on.
-- Both sides are read-only copies: the sidecar makes every change.
local render = require('agent-sidecar.render')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api
local namespace = api.nvim_create_namespace('agent-sidecar.diffview')
local M = {}

--- @class agent.DiffSource
--- @field labels { after: string, kept: string, reverted: string }
--- @field note? string for the bar
--- @field applied? boolean whether the files have these changes, and so can be opened at them
--- @field resolve async fun(hunks: agent.Hunk[], state: 'kept'|'reverted'): agent.FileChange[]

--- @class agent.DiffView
--- @field package source agent.DiffSource
--- @field package changes agent.FileChange[]
--- @field package index integer
--- @field package origin integer the window that it was opened from
--- @field package wins { before: integer, after: integer }
local DiffView = {}
DiffView.__index = DiffView

--- @return boolean
function DiffView:alive()
  return api.nvim_win_is_valid(self.wins.before) and api.nvim_win_is_valid(self.wins.after)
end

--- @return boolean
function DiffView:visible()
  return self:alive()
    and api.nvim_win_get_tabpage(self.wins.after) == api.nvim_get_current_tabpage()
end

function DiffView:close()
  local inside = vim.tbl_contains(self.wins, api.nvim_get_current_win())
  for _, win in pairs(self.wins) do
    if api.nvim_win_is_valid(win) then
      api.nvim_buf_delete(api.nvim_win_get_buf(win), { force = true })
    end
  end
  if inside and api.nvim_win_is_valid(self.origin) then
    api.nvim_set_current_win(self.origin)
  end
end

--- The lines that the cursor can be on to mean a hunk. An empty range is a gap, which has two.
--- @param hunk agent.Hunk
--- @param side 'before'|'after'
--- @return integer first
--- @return integer last
local function span(hunk, side)
  local start, count = hunk.newStart, hunk.newLines
  if side == 'before' then
    start, count = hunk.oldStart, hunk.oldLines
  end
  if count == 0 then
    return start - 1, math.max(start, 1)
  end
  return start, start + count - 1
end

--- @param win integer
--- @param line integer
--- @return integer
local function clamp(win, line)
  return math.max(math.min(line, api.nvim_buf_line_count(api.nvim_win_get_buf(win))), 1)
end

--- @param change agent.FileChange
--- @param side 'before'|'after'
--- @return string[]
local function lines_of(change, side)
  if change.binary then
    return { 'This file is not text, so its content is not shown.' }
  elseif not change.before and not change.after and change.added + change.removed > 0 then
    return { 'This file is too large to compare. Its hunks are in the chat and the quickfix list.' }
  end
  return text.lines(change[side] or '')
end

--- @package
function DiffView:draw()
  local change, labels = self.changes[self.index], self.source.labels
  for side, win in pairs(self.wins) do
    local buf = api.nvim_win_get_buf(win)
    ui.update(buf, lines_of(change, side))
    api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
    -- Not 'filetype', which would start language servers on a copy.
    vim.bo[buf].syntax = vim.filetype.match({ buf = buf, filename = text.path(change.uri) }) or ''
  end

  local undecided = 0
  for _, hunk in ipairs(change.hunks) do
    undecided = undecided + (hunk.state and 0 or 1)
    local label = labels[hunk.state] or hunk.edited and 'edited since'
    local group = hunk.state == 'kept' and 'AgentOk' or 'AgentWarning'
    local buf, row =
      api.nvim_win_get_buf(self.wins.after), clamp(self.wins.after, hunk.newStart) - 1
    api.nvim_buf_set_extmark(buf, namespace, row, 0, {
      virt_text = label and { { label, group } } or nil,
    })
  end

  local name = { { change.environmentId .. ' ', 'AgentMachine' }, { render.change_title(change) } }
  local place = ('file %d of %d · before'):format(self.index, #self.changes)
  ui.set_bar(self.wins.before, name, { { place, 'AgentMuted' } })
  local keys = ('  %s keep  %s revert'):format(ui.key('review', 'keep'), ui.key('review', 'revert'))
  local progress =
    { { labels.after .. ' · ' .. undecided .. ' to decide' }, { keys, 'AgentMuted' } }
  if self.source.note then
    progress[#progress + 1] = { '  ' .. self.source.note, 'AgentWarning' }
  end
  ui.set_bar(self.wins.after, progress, { { ui.key('review', 'help') .. ' keys', 'AgentMuted' } })
  api.nvim_win_call(self.wins.after, function()
    vim.cmd('diffupdate')
    -- A reverted hunk is no difference any more, and would vanish into a fold.
    for _, hunk in ipairs(change.hunks) do
      vim.cmd(('silent! %dfoldopen'):format(hunk.newStart))
    end
  end)
end

--- Shows a file, with the cursor on its first undecided hunk at or below a line, if any.
--- @package
--- @param index integer
--- @param from? integer
function DiffView:show(index, from)
  local moved = index ~= self.index
  self.index = index
  self:draw()
  local hunks = self.changes[index].hunks
  local target = vim.iter(hunks):find(function(hunk)
    return not hunk.state and hunk.newStart >= (from or 0)
  end) or moved and hunks[1]
  if target then
    api.nvim_win_set_cursor(self.wins.before, { clamp(self.wins.before, target.oldStart), 0 })
    api.nvim_win_set_cursor(self.wins.after, { clamp(self.wins.after, target.newStart), 0 })
  end
end

--- @package
--- @return agent.Hunk
function DiffView:hunk_at_cursor()
  local side = api.nvim_get_current_win() == self.wins.before and 'before' or 'after'
  local line, found = vim.fn.line('.'), nil
  for _, hunk in ipairs(self.changes[self.index].hunks) do
    local first, last = span(hunk, side)
    found = first <= line and line <= last and hunk or found
  end
  return found or task.fail('The cursor is not on a hunk; ]c goes to the next one.')
end

--- @async
--- @package
--- @param hunks agent.Hunk[]
--- @param state 'kept'|'reverted'
function DiffView:resolve(hunks, state)
  if #hunks == 0 then
    return
  end
  local file = self.changes[self.index]
  self:update(self.source.resolve(hunks, state))
  if self:alive() and self.changes[self.index].uri == file.uri then
    self:show(self.index, hunks[#hunks].newStart)
  end
end

--- Shows the changes as they now are, and stays with the file if it is still among them.
--- @param changes agent.FileChange[]
function DiffView:update(changes)
  if #changes == 0 or not self:alive() then
    return self:close()
  end
  local file = self.changes[self.index]
  self.changes, self.index = changes, math.min(self.index, #changes)
  for index, change in ipairs(changes) do
    if change.uri == file.uri and change.environmentId == file.environmentId then
      self.index = index
    end
  end
  self:draw()
end

--- Leaves for the real file, at the cursor's line.
--- @package
function DiffView:edit()
  local change, line = self.changes[self.index], vim.fn.line('.', self.wins.after)
  if self.source.applied and change.kind ~= 'delete' then
    self:close()
    require('agent-sidecar.files').show(change, line)
  end
end

--- @package
--- @return table<string, agent.Action>
function DiffView:actions()
  local function on_hunk(state)
    return function()
      self:resolve({ self:hunk_at_cursor() }, state)
    end
  end
  local function on_file(state)
    return function()
      local hunks = vim.tbl_filter(function(hunk)
        return not hunk.state and not (hunk.edited and state == 'reverted')
      end, self.changes[self.index].hunks)
      self:resolve(hunks, state)
    end
  end
  local function move(by)
    return function()
      self:show((self.index - 1 + by) % #self.changes + 1)
    end
  end
  return {
    keep = { 'Keep this hunk', on_hunk('kept') },
    revert = { 'Revert this hunk', on_hunk('reverted') },
    keep_file = { "Keep this file's undecided hunks", on_file('kept') },
    revert_file = { "Revert this file's undecided hunks", on_file('reverted') },
    next_file = { 'Next file', move(1) },
    previous_file = { 'Previous file', move(-1) },
    edit = {
      'Go to this line in the real file',
      function()
        self:edit()
      end,
    },
    close = {
      'Close',
      function()
        self:close()
      end,
    },
  }
end

--- @param changes agent.FileChange[] at least one
--- @param index integer of the one to show first
--- @param source agent.DiffSource
--- @return agent.DiffView
function M.open(changes, index, source)
  local self = setmetatable({ changes = changes, source = source, index = 0 }, DiffView)
  self.origin = api.nvim_get_current_win()
  local before, after = ui.scratch('before'), ui.scratch('after')
  vim.cmd('stopinsert | tab sbuffer ' .. before)
  self.wins = {
    before = api.nvim_get_current_win(),
    after = api.nvim_open_win(after, true, { split = 'right' }),
  }
  for _, win in pairs(self.wins) do
    local buf = api.nvim_win_get_buf(win)
    vim.bo[buf].bufhidden = 'wipe'
    ui.bind(buf, 'review', self:actions())
    api.nvim_win_call(win, function()
      vim.cmd('diffthis')
    end)
    api.nvim_create_autocmd('BufWipeout', {
      buffer = buf,
      callback = vim.schedule_wrap(function()
        self:close()
      end),
    })
  end
  self:show(index)
  return self
end

return M
