-- What a turn or a whole thread changed, in the quickfix list and in diff mode.
local diffview = require('agent-sidecar.diffview')
local files = require('agent-sidecar.files')
local render = require('agent-sidecar.render')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')

local M = {}

--- @type agent.DiffView?
local view

--- Reads the open review again.
--- @type (async fun())?
local reread

--- Describes what has no hunks: changes of folders, moves, and what is not covered.
--- @param review agent.Review
--- @return string[]
local function remarks(review)
  local lines = {}
  for _, change in ipairs(review.layout or {}) do
    lines[#lines + 1] = ('%s:%s: %s'):format(change.environmentId, change.path, change.what)
  end
  for _, gap in ipairs(review.gaps or {}) do
    local name = gap.environmentId .. ':' .. gap.path
    lines[#lines + 1] = ('%s is not covered, because %s'):format(name, gap.reason)
  end
  return lines
end

--- @param change agent.FileChange
--- @param hunk agent.Hunk
--- @return string
local function summary(change, hunk)
  local line = hunk.diff:match('\n(%+%s*%S[^\r\n]*)') or hunk.diff:match('\n([+-][^\r\n]*)')
  local what = line and line:gsub('^(.)%s*', '%1 ') or render.change_title(change)
  return (hunk.state and hunk.state .. ': ' or '') .. what
end

--- Fills a quickfix list with one entry for each hunk, and for each remark.
--- @param review agent.Review
--- @param id? integer of the list to replace
--- @return integer id
local function fill_quickfix(review, id)
  local entries = {}
  for _, change in ipairs(review.changes) do
    local function add(line, description)
      entries[#entries + 1] = {
        filename = files.buffer_name(change.environmentId, change.uri),
        module = change.environmentId .. ':' .. change.path,
        lnum = line,
        text = description,
      }
    end
    for _, hunk in ipairs(change.hunks) do
      add(math.max(hunk.newStart, 1), summary(change, hunk))
    end
    if #change.hunks == 0 then
      add(1, render.change_title(change))
    end
  end
  for _, line in ipairs(remarks(review)) do
    entries[#entries + 1] = { text = line }
  end
  vim.fn.setqflist({}, id and 'r' or ' ', { id = id, title = 'Agent changes', items = entries })
  return id or vim.fn.getqflist({ id = 0 }).id
end

--- @async
--- @param thread agent.Thread
--- @param params agent.ReviewParams
--- @return agent.Review
local function read(thread, params)
  local review = thread:call('agent/review/read', params)
  if #review.changes == 0 then
    local head = review.layout and 'There are no lines to review.'
      or 'There are no changes to review.'
    task.fail('%s', table.concat(vim.list_extend({ head }, remarks(review)), '\n'))
  end
  return review
end

--- @param scope? string the word after the command
--- @return agent.ReviewParams
local function params_of(scope)
  if scope and scope ~= 'all' then
    task.fail('Use "all" for the whole thread, or no word for the latest turn.')
  end
  return { wholeThread = scope and true }
end

--- @async
--- @param scope? string "all" for the whole thread
function M.quickfix(scope)
  fill_quickfix(read(threads.current(), params_of(scope)))
  require('agent-sidecar.panel').leave()
  vim.cmd('copen')
end

function M.close()
  if view then
    view:close()
  end
end

--- @async
--- @param params agent.ReviewParams
--- @param first? agent.FileChange the file to start at
function M.open(params, first)
  local thread = threads.current()
  local review = read(thread, params)
  local list, start = fill_quickfix(review), 1
  for i, change in ipairs(review.changes) do
    if first and change.uri == first.uri and change.environmentId == first.environmentId then
      start = i
    end
  end

  params = params.wholeThread and params or { turnId = review.turnId }

  --- @async
  local function resolve(hunks, state)
    local ids = vim.tbl_map(function(hunk)
      return hunk.id
    end, hunks)
    local resolved = thread:call(
      'agent/review/resolve',
      vim.tbl_extend('error', params, { hunks = ids, state = state })
    )
    fill_quickfix(resolved, list)
    require('agent-sidecar.hunks').refresh(thread)
    return resolved.changes
  end
  M.close()
  local opened = diffview.open(review.changes, start, {
    labels = { after = 'now', kept = 'kept', reverted = 'reverted' },
    note = review.unreached and table.concat(review.unreached, ', ') .. ' not reached'
      or review.gaps and #review.gaps .. ' not covered, see :copen',
    resolve = resolve,
    applied = true,
  })
  view = opened
  reread = function()
    local now = thread.connected and thread:try('agent/review/read', params)
    if now and opened:alive() then
      fill_quickfix(now, list)
      opened:update(now.changes)
    end
  end
end

--- Has an open review follow the files, once it is in sight.
function M.refresh()
  if reread and view and view:visible() then
    task.run(reread)
  end
end

--- @async
--- @param scope? string "all" for the whole thread
function M.command(scope)
  M.open(params_of(scope))
end

vim.api.nvim_create_autocmd('TabEnter', {
  group = require('agent-sidecar.ui').group,
  callback = M.refresh,
})

return M
