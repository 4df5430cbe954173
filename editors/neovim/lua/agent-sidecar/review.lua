-- What a turn changed: in the quickfix list, in diff mode, and undone.
local diffview = require('agent-sidecar.diffview')
local files = require('agent-sidecar.files')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')

local M = {}

--- @type agent.DiffView?
local view

--- @param hunk agent.Hunk
--- @return string
local function summary(hunk)
  local line = hunk.diff:match('\n(%+%s*%S[^\r\n]*)') or hunk.diff:match('\n([+-][^\r\n]*)') or ''
  return (hunk.state and hunk.state .. ': ' or '') .. line:gsub('^(.)%s*', '%1 ')
end

--- Fills a quickfix list with one entry for each hunk.
--- @param changes agent.FileChange[]
--- @param id? integer of the list to replace
--- @return integer id
local function fill_quickfix(changes, id)
  local entries = {}
  for _, change in ipairs(changes) do
    local function add(line, description)
      entries[#entries + 1] = {
        filename = files.buffer_name(change.environmentId, change.uri),
        module = change.environmentId .. ':' .. change.path,
        lnum = line,
        text = description,
      }
    end
    for _, hunk in ipairs(change.hunks) do
      add(math.max(hunk.newStart, 1), summary(hunk))
    end
    if #change.hunks == 0 then
      add(1, require('agent-sidecar.render').change_title(change))
    end
  end
  vim.fn.setqflist({}, id and 'r' or ' ', { id = id, title = 'Agent changes', items = entries })
  return id or vim.fn.getqflist({ id = 0 }).id
end

--- @async
--- @param thread agent.Thread
--- @param turn_id? string
--- @return { turnId: string, changes: agent.FileChange[] }
local function read(thread, turn_id)
  local review = thread:call('agent/review/read', { turnId = turn_id })
  if #review.changes == 0 then
    task.fail('There are no edits to review.')
  end
  return review
end

--- @async
function M.quickfix()
  fill_quickfix(read(threads.current()).changes)
  require('agent-sidecar.panel').leave()
  vim.cmd('copen')
end

--- @async
--- @param turn_id? string by default, the last turn that edited
--- @param first? agent.FileChange the file to start at
function M.open(turn_id, first)
  local thread = threads.current()
  local review = read(thread, turn_id)
  local list, start = fill_quickfix(review.changes), 1
  for i, change in ipairs(review.changes) do
    if first and change.uri == first.uri and change.environmentId == first.environmentId then
      start = i
    end
  end
  if view then
    view:close()
  end
  view = diffview.open(review.changes, start, {
    labels = { after = 'now', kept = 'kept', reverted = 'reverted' },
    --- @async
    resolve = function(hunks, state)
      local ids = vim.tbl_map(function(hunk)
        return hunk.id
      end, hunks)
      local params = { turnId = review.turnId, hunks = ids, state = state }
      local changes = thread:call('agent/review/resolve', params).changes
      fill_quickfix(changes, list)
      return changes
    end,
  })
end

--- @async
--- @param turn_id? string by default, the last turn that edited
function M.undo(turn_id)
  local thread = threads.current()
  local undo = thread:call('agent/turn/undo', { turnId = turn_id })
  if view then
    view:close()
  end
  thread:report(undo.summary, #undo.conflicts > 0 and vim.log.levels.WARN or nil)
end

return M
