-- The open threads, one of which is shown, and the commands that move between threads.
local Thread = require('agent-sidecar.thread')
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local M = {}

--- The first is the current one; the rest were left while something ran in them.
--- @type agent.Thread[]
local open = {}

--- @return agent.Thread
function M.current()
  open[1] = open[1] or Thread.new()
  return open[1]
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

--- Shows a thread, and closes those that are idle so that another editor may resume them.
--- @param shown agent.Thread
local function switch(shown)
  local others = open
  M.current().prompt:save()
  open = { shown }
  require('agent-sidecar.panel').open()
  for _, thread in ipairs(others) do
    if thread ~= shown and busy(thread) then
      table.insert(open, thread)
    elseif thread ~= shown then
      thread.prompt:discard_buffer()
      thread.transcript:discard_buffer()
      if thread.connected then
        task.run(close, thread.id)
      end
    end
  end
  require('agent-sidecar.status').changed()
end

--- @param snapshot agent.Snapshot
local function show(snapshot)
  local thread = Thread.new()
  thread:load(snapshot)
  switch(thread)
end

--- @async
function M.new()
  -- A sidecar has one workspace, so following a :cd takes a new one.
  local running = sidecar.running()
  if running and running.root ~= vim.fn.getcwd() then
    if vim.iter(open):any(busy) then
      task.fail('Work is still running in %s. Stop it before changing folder.', running.root)
    end
    sidecar.stop()
  end
  switch(Thread.new())
  require('agent-sidecar.panel').focus_prompt()
end

--- @async
--- @param prompt string
--- @param all? boolean of every workspace
--- @return { threadId: string, title: string }
local function pick(prompt, all)
  local stored = sidecar.call('agent/thread/list', { all = all == true }).threads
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
  local id = which
  if which == 'last' then
    local latest = sidecar.call('agent/thread/list', { limit = 1 }).threads[1]
    id = latest and latest.threadId or task.fail('There are no stored threads in this folder.')
  elseif which == nil or which == 'all' then
    id = pick('Resume', which == 'all').threadId
  end
  local thread = M.find(id)
  if thread then
    return switch(thread)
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
  show(err and error(err) or snapshot)
end

--- @async
--- @param turn_id? string the last turn to copy
function M.fork(turn_id)
  local thread = M.current()
  if not thread.has_turns then
    task.fail('This thread has no turns to fork.')
  end
  -- Not through the thread, which another editor may have taken since a restart.
  show(sidecar.call('agent/thread/fork', { threadId = thread.id, turnId = turn_id }))
  M.current():report('This is a fork; the original is unchanged.')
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
    switch(thread == M.current() and Thread.new() or M.current())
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
