-- The fenced code in the model's answers, and putting it into the user's file.
local files = require('agent-sidecar.files')
local project = require('agent-sidecar.project')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @param lines string[] of Markdown
--- @return { first: integer, last: integer, code: string[] }[] fences that are closed
local function fences(lines)
  local found, open, indent, ticks = {}, nil, '', ''
  for i, line in ipairs(lines) do
    if not open then
      indent, ticks = line:match('^(%s*)(```+)[^`]*$')
      open = ticks and { first = i, code = {} }
    elseif line:find('^%s*' .. ticks .. '`*%s*$') then
      open.last, found[#found + 1], open = i, open, nil
    else
      table.insert(open.code, vim.startswith(line, indent) and line:sub(#indent + 1) or line)
    end
  end
  return found
end

--- @param block agent.Block
--- @param line integer of the cursor, counted in the block as it is shown
--- @return string[] code under the cursor, or else the block's only code
function M.at(block, line)
  local shown, whole = fences(block.shown or {}), fences(text.lines(block.source or ''))
  for i, fence in ipairs(shown) do
    if whole[i] and (#shown == 1 or fence.first <= line and line <= fence.last) then
      return whole[i].code
    end
  end
  return task.fail('The cursor is not on a code block of a finished answer.')
end

--- @param buf integer
--- @param selection agent.Input
--- @return integer first line at which its text now is, nearest to where it was
local function find(buf, selection)
  local wanted, lines = vim.split(selection.text, '\n'), api.nvim_buf_get_lines(buf, 0, -1, true)
  local best
  for first, line in ipairs(lines) do
    local nearer = not best
      or math.abs(first - selection.startLine) < math.abs(best - selection.startLine)
    if
      nearer
      and line == wanted[1]
      and vim.deep_equal(wanted, vim.list_slice(lines, first, first + #wanted - 1))
    then
      best = first
    end
  end
  return best
    or task.fail(
      'The lines that you asked about have changed; %s yanks the code.',
      ui.key('chat', 'yank')
    )
end

--- Puts code in place of the lines that the user asked about or, without any, below their cursor.
--- It is one undo step, and is not saved.
--- @param code string[]
--- @param selection? agent.Input
function M.apply(code, selection)
  local buf, first, last
  if selection then
    buf = vim.fn.bufadd(files.buffer_name(selection.environmentId or 'local', selection.uri))
    vim.fn.bufload(buf)
    first = find(buf, selection) - 1
    last = first + selection.endLine - selection.startLine + 1
  else
    local win = project.code_window() or task.fail('There is no window to put it in.')
    buf, first = api.nvim_win_get_buf(win), api.nvim_win_get_cursor(win)[1]
    last = first
  end
  if not vim.bo[buf].modifiable then
    task.fail('%s is not modifiable.', vim.fn.bufname(buf))
  elseif selection then
    files.show(assert(files.of(buf)))
  else
    require('agent-sidecar.panel').leave()
  end
  api.nvim_buf_set_lines(buf, first, last, true, code)
  vim.fn.cursor(first + 1, 1)
  local where = selection and 'in place of your selection' or 'below the cursor'
  ui.notify(('Put %s %s; u undoes it.'):format(text.count(#code, 'line'), where))
end

return M
