-- The open threads, of which each project shows one, and the commands that move between threads.
local Thread = require('agent-sidecar.thread')
local project = require('agent-sidecar.project')
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local M = {}

--- Those that a project shows, and those that were left while something ran in them.
--- @type agent.Thread[]
local open = {}

--- @type table<string, agent.Thread> by the project's folder
local shown = {}

--- @return agent.Thread thread of the project that the user is in
function M.current()
  local root = project.root()
  if not shown[root] then
    shown[root] = Thread.new(root)
    table.insert(open, shown[root])
  end
  return shown[root]
end

--- @param id? string
--- @return agent.Thread?
function M.find(id)
  for _, thread in ipairs(open) do
    if id and thread.id == id then
      return thread
    end
  end
end

--- @return agent.Thread[] those that the running sidecar has open
function M.connected()
  return vim.tbl_filter(function(thread)
    return thread.connected
  end, open)
end

function M.disconnect()
  for _, thread in ipairs(open) do
    thread:disconnect()
  end
end

--- @param thread agent.Thread
--- @return boolean
local function busy(thread)
  return thread:working() or #thread.queued > 0 or thread.transcript:has_running_items()
end

--- For each thread that is being closed, the tasks that wait to open it again.
--- @type table<string, function[]>
local closing = {}

--- @async
--- @param id string
local function close(id)
  local waiting = {}
  closing[id] = waiting
  sidecar.try('agent/thread/close', { threadId = id })
  closing[id] = nil
  for _, resume in ipairs(waiting) do
    resume()
  end
end

--- Lets go of a thread that was never used, so that passing through folders leaves nothing running.
--- It starts again when it is next wanted.
--- @param thread agent.Thread
function M.rest(thread)
  if
    thread.connected
    and not thread.has_turns
    and not busy(thread)
    and not thread.state.forwards
  then
    thread.connected = false
    task.run(close, thread.id)
  end
end

--- Shows a thread, and closes those that are idle so that another editor may resume them.
--- @param wanted agent.Thread
--- @param root string of the project that asked, which the user may have left meanwhile
local function switch(wanted, root)
  if shown[root] then
    shown[root].prompt:save()
  end
  shown[root] = wanted
  local others = open
  open = { wanted }
  local panel = require('agent-sidecar.panel')
  if root == project.root() then
    panel.open()
  end
  for _, thread in ipairs(others) do
    if thread ~= wanted and (busy(thread) or vim.tbl_contains(shown, thread)) then
      table.insert(open, thread)
    elseif thread ~= wanted then
      panel.replace(thread, wanted)
      require('agent-sidecar.hunks').forget(thread)
      thread.prompt:discard_buffer()
      thread.transcript:discard_buffer()
      if thread.connected then
        thread.connected = false
        task.run(close, thread.id)
      end
    end
  end
  require('agent-sidecar.status').changed()
end

--- @param snapshot agent.Snapshot
--- @param root string
local function show(snapshot, root)
  local thread = Thread.new(text.path(snapshot.workspace))
  thread:load(snapshot)
  switch(thread, root)
end

function M.new()
  switch(Thread.new(project.root()), project.root())
  require('agent-sidecar.panel').focus_prompt()
end

--- @async
--- @param root string
--- @param params { all?: boolean, limit?: integer }
--- @return agent.Summary[] threads the latest first
function M.stored(root, params)
  params = vim.tbl_extend('error', params, { workspace = vim.uri_from_fname(root) })
  return sidecar.call('agent/thread/list', params).threads
end

--- @async
--- @param prompt string
--- @param all? boolean of every workspace
--- @return agent.Summary
local function pick(prompt, all)
  local stored = M.stored(project.root(), { all = all == true })
  if #stored == 0 then
    task.fail('There are no stored threads%s.', all and '' or ' in this folder')
  end
  return task.pick(prompt, stored, function(summary)
    local thread = M.find(summary.threadId)
    local seconds = summary.updatedAt:gsub('%.%d+', ''):gsub('Z$', '+0000')
    return ('%s  %s%s%s'):format(
      os.date('%Y-%m-%d %H:%M', vim.fn.strptime('%Y-%m-%dT%H:%M:%S%z', seconds)),
      summary.title,
      all and '  ' .. text.path(summary.cwd) or '',
      thread and (thread:working() and '  (working)' or '  (open)') or ''
    )
  end)
end

--- @async
--- @param which? string a thread id, "last", or "all" to pick among every workspace's
function M.resume(which)
  local id, root = which, project.root()
  if which == 'last' then
    local latest = M.stored(root, { limit = 1 })[1]
    id = latest and latest.threadId or task.fail('There are no stored threads in this folder.')
  elseif which == nil or which == 'all' then
    id = pick('Resume', which == 'all').threadId
  end
  local thread = M.find(id)
  if thread then
    return switch(thread, root)
  elseif closing[id] then
    task.await(function(done)
      table.insert(closing[id], done)
    end)
  end

  local snapshot, err = sidecar.try('agent/thread/resume', { threadId = id })
  if err and vim.tbl_get(err, 'data', 'kind') == 'locked' then
    task.confirm(err.message, 'Fork it')
    snapshot, err = sidecar.try('agent/thread/fork', { threadId = id })
  end
  show(err and error(err) or snapshot, root)
end

--- Brings back this project's latest thread, unless the user has one or another editor has that.
--- @async
function M.restore()
  local fresh, root = M.current(), project.root()
  local latest = not fresh.has_turns and M.stored(root, { limit = 1 })[1]
  local snapshot = latest
    and not M.find(latest.threadId)
    and sidecar.try('agent/thread/resume', { threadId = latest.threadId })
  if snapshot and shown[root] == fresh and not fresh.has_turns and not busy(fresh) then
    show(snapshot, root)
  elseif snapshot then
    close(snapshot.threadId)
  end
end

--- @async
--- @param turn_id? string the last turn to copy
function M.fork(turn_id)
  local thread, root = M.current(), project.root()
  if not thread.has_turns then
    task.fail('This thread has no turns to fork.')
  end
  -- Not through the thread, which another editor may have taken since a restart.
  show(sidecar.call('agent/thread/fork', { threadId = thread.id, turnId = turn_id }), root)
  shown[root]:report('This is a fork; the original is unchanged.')
end

--- @async
--- @param title string
function M.rename(title)
  local thread = M.current()
  if title == '' then
    title = task.input('Title: ', thread.state and thread.state.title)
  end
  thread:call('agent/thread/rename', { title = title })
end

--- @async
function M.delete()
  local summary = pick('Delete')
  task.confirm(('Delete "%s" for good?'):format(summary.title), 'Delete')
  sidecar.call('agent/thread/delete', { threadId = summary.threadId })
  local thread = M.find(summary.threadId)
  if thread then
    thread:disconnect()
    for root in pairs(shown) do
      if shown[root] == thread then
        switch(Thread.new(root), root)
      end
    end
  end
  require('agent-sidecar.drafts').remove(summary.threadId)
  ui.notify('Deleted ' .. summary.title)
end

--- @async
function M.restart()
  sidecar.stop()
  local thread = M.current()
  thread:settings()
  thread:report('The sidecar was restarted.')
end

return M
