-- The agent's undecided hunks in the user's real buffers, where they are kept or reverted.
-- The sidecar says where they now are, and makes every change.
local config = require('agent-sidecar.config')
local files = require('agent-sidecar.files')
local marks = require('agent-sidecar.hunk_marks')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

local quiet_ms = 100
local scope = { wholeThread = true, undecided = true }

--- The thread that last changed each file, by the file's key.
--- @type table<string, agent.Thread>
local authors = {}

--- @type table<integer, agent.Thread> whose hunks each buffer shows
local marked = {}

--- The threads whose hunks are being read. A read is `outdated` if anything happened meanwhile.
--- @type table<agent.Thread, { outdated?: boolean }>
local reading = {}

--- @param thread agent.Thread
local function outdate(thread)
  if reading[thread] then
    reading[thread].outdated = true
  end
end

--- @param file agent.FileRef
--- @return string key which is the same under all names of a local file
local function key_of(file)
  local name = files.buffer_name(file.environmentId, file.uri)
  return file.environmentId == 'local' and vim.fn.resolve(name) or name
end

--- @param buf integer
--- @return string?
local function key_in(buf)
  local file = api.nvim_buf_is_loaded(buf) and files.of(buf)
  return file and key_of(file) or nil
end

--- The sidecar does not see the unsaved text of a remote file.
--- @param buf integer
--- @return boolean
local function unseen(buf)
  return vim.bo[buf].modified and files.remote(buf) ~= nil
end

--- @param review agent.Review
--- @return agent.FileChange[] changes with only their undecided hunks, if they have any
local function undecided(review)
  return vim.tbl_filter(function(change)
    change.hunks = vim.tbl_filter(function(hunk)
      return not hunk.state
    end, change.hunks)
    return #change.hunks > 0
  end, review.changes)
end

--- @type table<string, agent.Action>
local actions

--- @param thread agent.Thread
--- @param changes agent.FileChange[]
local function draw(thread, changes)
  local by_key = {}
  for _, change in ipairs(changes) do
    local key = key_of(change)
    by_key[key], authors[key] = change, authors[key] or thread
  end
  for _, buf in ipairs(api.nvim_list_bufs()) do
    local key = key_in(buf)
    local change = config.options.inline and by_key[key]
    if change and not change.binary and change.kind ~= 'delete' and authors[key] == thread then
      marked[buf] = thread
      if not unseen(buf) then
        marks.draw(buf, change.hunks, actions)
      end
    elseif marked[buf] == thread then
      marked[buf] = nil
      marks.clear(buf)
    end
  end
end

--- Stops following the files in which a thread has nothing left to decide.
--- @param thread agent.Thread
--- @param changes agent.FileChange[] those that are left
local function release_files(thread, changes)
  local left = {}
  for _, change in ipairs(changes) do
    left[key_of(change)] = true
  end
  for key, author in pairs(authors) do
    authors[key] = (author ~= thread or left[key]) and author or nil
  end
end

--- Has a thread's hunks drawn afresh, once for all that happens in a moment.
--- @param thread agent.Thread
function M.refresh(thread)
  if reading[thread] or not config.options.inline then
    return outdate(thread)
  end
  reading[thread] = {}
  task.run(function()
    local review
    repeat
      task.await(function(done)
        vim.defer_fn(done, quiet_ms)
      end)
      reading[thread] = {}
      review = thread.connected and thread:try('agent/review/read', scope)
    until not reading[thread].outdated
    reading[thread] = nil
    if review and thread.connected then
      release_files(thread, review.changes)
      draw(thread, undecided(review))
    end
  end)
end

--- Draws a buffer's hunks afresh, if the agent has changed its file.
--- @param buf integer
function M.expect(buf)
  local author = next(authors) and authors[key_in(buf)]
  if author then
    M.refresh(author)
  end
end

--- @param thread agent.Thread
--- @param params { environmentId: string, uris: string[] }
function M.files_changed(thread, params)
  for _, uri in ipairs(params.uris) do
    authors[key_of({ environmentId = params.environmentId, uri = uri })] = thread
  end
  outdate(thread)
  vim.tbl_map(M.expect, api.nvim_list_bufs())
end

--- Takes away the hunks of a thread that is closed.
--- @param thread agent.Thread
function M.forget(thread)
  draw(thread, {})
  release_files(thread, {})
end

--- @param format string
--- @return any never
local function refuse(format, ...)
  ui.notify(format:format(...), vim.log.levels.WARN)
  return error({})
end

--- Reads the hunks as they are at this moment, since the marks may be a keystroke behind.
--- @async
--- @return agent.Thread thread
--- @return agent.FileChange[] changes at least one
--- @return integer? index of the current buffer's
local function read()
  local buf = api.nvim_get_current_buf()
  local thread = marked[buf] or threads.current()
  local changes = thread.has_turns and undecided(thread:call('agent/review/read', scope)) or {}
  draw(thread, changes)
  if #changes == 0 then
    refuse('No change of the agent is undecided.')
  end
  local key = key_in(buf)
  for index, change in ipairs(changes) do
    if key_of(change) == key then
      return thread, changes, index
    end
  end
  return thread, changes
end

--- @param buf integer
--- @param change agent.FileChange
--- @param line integer
--- @param tick integer the buffer's b:changedtick when the cursor was on that line
--- @return agent.Hunk
local function hunk_at(buf, change, line, tick)
  local unreloaded = change.after and #text.lines(change.after) ~= api.nvim_buf_line_count(buf)
  if unreloaded or tick ~= vim.b[buf].changedtick then
    refuse('The file changed meanwhile, so nothing was done.')
  end
  return vim.iter(change.hunks):find(function(hunk)
    local first = marks.anchor(buf, hunk)
    return first <= line
      and line < first + math.max(hunk.newLines, 1)
      and not vim.list_contains(hunk.laterLines or {}, line)
  end) or refuse('The agent did not change this line; %s goes to one.', ui.key('hunks', 'next'))
end

--- @async
--- @param thread agent.Thread
--- @param change agent.FileChange
--- @return boolean whether it added a file that no longer exists
local function is_gone(thread, change)
  local params = { environmentId = change.environmentId, path = change.uri }
  return change.kind == 'add' and (thread:try('agent/file/stat', params) or {}).kind == 'missing'
end

--- A buffer loses its keys with its last hunk, and keeps its text if its file is taken away.
--- So neither shows by itself what has happened, or that there is more to decide.
--- @param buf integer
--- @param removed boolean whether its file has been deleted
--- @param remaining agent.FileChange[]
local function say_what_is_left(buf, removed, remaining)
  local parts = { removed and 'The new file is deleted.' or nil }
  if not marked[buf] and #remaining > 0 then
    parts[#parts + 1] = text.count(#remaining, 'file') .. ' left to decide: :Agent hunks'
  end
  if #parts > 0 then
    ui.notify(table.concat(parts, ' '))
  end
end

--- @async
--- @param state 'kept'|'reverted'
--- @param extent? string "file" or "all"; by default the hunk under the cursor
local function decide(state, extent)
  if extent and extent ~= 'file' and extent ~= 'all' then
    refuse('Use "file", "all", or no word for the hunk under the cursor.')
  elseif extent == 'all' and state == 'reverted' then
    task.confirm("Revert all of the agent's undecided changes?", 'Revert')
  end
  require('agent-sidecar.panel').leave()
  local buf, line, tick = api.nvim_get_current_buf(), vim.fn.line('.'), vim.b.changedtick
  if unseen(buf) then
    refuse('Write this remote file first, or undo your edits.')
  end
  local thread, changes, index = read()
  local own = changes[index]
  if extent ~= 'all' then
    changes = { own or refuse('This file has no undecided change of the agent.') }
  end
  local ids, left = {}, 0
  for _, change in ipairs(changes) do
    for _, hunk in ipairs(extent and change.hunks or { hunk_at(buf, change, line, tick) }) do
      if hunk.edited and state == 'reverted' then
        left = left + 1
      else
        ids[#ids + 1] = hunk.id
      end
    end
  end
  if #ids > 0 then
    local params = vim.tbl_extend('error', scope, { hunks = ids, state = state })
    local remaining = undecided(thread:call('agent/review/resolve', params))
    draw(thread, remaining)
    outdate(thread)
    require('agent-sidecar.review').refresh()
    say_what_is_left(buf, state == 'reverted' and own ~= nil and is_gone(thread, own), remaining)
  end
  if left > 0 then
    refuse('Not reverted, as you have edited it since: %s.', text.count(left, 'hunk'))
  end
end

--- @async
--- @param extent? string
function M.keep(extent)
  decide('kept', extent)
end

--- @async
--- @param extent? string
function M.revert(extent)
  decide('reverted', extent)
end

--- Goes to the first hunk of the next or previous file that has one, round the ends.
--- @async
--- @param direction 1|-1
--- @param stay? boolean in this file, if it has one
local function go_to_file(direction, stay)
  require('agent-sidecar.panel').leave()
  vim.cmd('stopinsert')
  local thread, changes, index = read()
  for step = index and stay and 0 or 1, #changes do
    local change = changes[((index or 0) - 1 + step * direction) % #changes + 1]
    if change.kind ~= 'delete' and not change.binary then
      files.show(change, change.hunks[1].newStart)
      return draw(thread, changes)
    end
  end
  refuse('What is left has no lines to show; see :Agent review all.')
end

--- @async
function M.first()
  go_to_file(1, true)
end

--- Goes to the next or previous hunk of this buffer, round the ends.
--- @param direction 1|-1
local function go_to_hunk(direction)
  if vim.wo.diff then
    return vim.cmd('silent! normal! ' .. (direction == 1 and ']c' or '[c'))
  end
  local lines, cursor = marks.anchors(api.nvim_get_current_buf()), vim.fn.line('.')
  lines = direction == 1 and lines or vim.iter(lines):rev():totable()
  local target = vim.iter(lines):find(function(line)
    return (line - cursor) * direction > 0
  end)
  vim.cmd(('normal! %dG^zv'):format(target or lines[1] or cursor))
end

--- @param description string
--- @param body async fun(argument: any)
--- @param argument? any
--- @return agent.Action
local function action(description, body, argument)
  return {
    description,
    function()
      body(argument)
    end,
  }
end

actions = {
  keep = action("Keep the agent's hunk", M.keep),
  revert = action("Revert the agent's hunk", M.revert),
  keep_file = action("Keep the agent's hunks in this file", M.keep, 'file'),
  revert_file = action("Revert the agent's hunks in this file", M.revert, 'file'),
  next = action("Go to the agent's next hunk", go_to_hunk, 1),
  previous = action("Go to the agent's previous hunk", go_to_hunk, -1),
  next_file = action('Go to the next file that the agent changed', go_to_file, 1),
  previous_file = action('Go to the previous file that the agent changed', go_to_file, -1),
}

api.nvim_create_autocmd({ 'BufReadPost', 'BufWritePost', 'TextChanged', 'InsertLeave' }, {
  group = ui.group,
  callback = function(event)
    M.expect(event.buf)
  end,
})

return M
