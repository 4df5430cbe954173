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

--- The projects whose thread the user has not chosen, and those that look for one to pick up.
--- @type table<string, true>, table<string, true>
local by_default, looking = {}, {}

--- @return agent.Thread thread of the project that the user is in
function M.current()
  local root = project.root()
  if not shown[root] then
    shown[root], by_default[root] = Thread.new(root), true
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
  if thread.parent then
    return false -- closing it only ends the watching
  end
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

--- Shows a thread, and closes those that are idle and out of sight.
--- @param wanted agent.Thread
--- @param root string of the project that asked, which the user may have left meanwhile
local function switch(wanted, root)
  if shown[root] then
    shown[root].prompt:save()
  end
  shown[root], by_default[root] = wanted, nil
  local worktree = wanted:worktree()
  if worktree then
    project.add_worktree(root, worktree)
  end
  local others = open
  open = { wanted }
  local panel = require('agent-sidecar.panel')
  if root == project.root() then
    panel.open()
  end
  for _, thread in ipairs(others) do
    local needed = busy(thread) or vim.tbl_contains(shown, thread) or thread == wanted.parent
    if thread ~= wanted and needed then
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
--- @param parent? agent.Thread
--- @return agent.Thread
local function adopt(snapshot, parent)
  local thread = M.find(snapshot.threadId)
  if not thread then
    thread = Thread.new(text.path(snapshot.workspace))
    thread.parent = parent
    table.insert(open, thread)
  end
  thread:load(snapshot)
  return thread
end

function M.new()
  switch(Thread.new(project.root()), project.root())
  require('agent-sidecar.panel').focus_prompt()
end

--- Starts a thread in a worktree or, from such a thread, brings its changes back.
--- @async
--- @param word? string "new" starts one in any case
function M.worktree(word)
  local current, root = M.current(), project.root()
  if word and word ~= 'new' then
    task.fail('Use "new" for another worktree, or no word.')
  elseif not word and current:worktree() then
    current:call('agent/worktree/apply')
    return require('agent-sidecar.panel').open()
  end
  local thread = Thread.new(root)
  thread.wants_worktree = true
  thread:settings() -- if it is refused, the user keeps the thread that they have
  switch(thread, root)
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

--- @param summary agent.Summary
--- @return string? standing nil if it is closed
local function standing(summary)
  local words = { waiting = 'waits for you', running = 'working', open = 'open' }
  local here = M.find(summary.threadId)
  local word = words[summary.activity] or here and (here:working() and 'working' or 'open')
  return word and word .. (not here and (summary.clients or 0) > 0 and ', in another window' or '')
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
    local state = standing(summary)
    local seconds = summary.updatedAt:gsub('%.%d+', ''):gsub('Z$', '+0000')
    return ('%s  %s%s%s'):format(
      os.date('%Y-%m-%d %H:%M', vim.fn.strptime('%Y-%m-%dT%H:%M:%S%z', seconds)),
      summary.title,
      all and '  ' .. text.path(summary.cwd) or '',
      state and '  (' .. state .. ')' or ''
    )
  end)
end

--- @async
--- @param which? string a thread id, "last", or "all" to pick among every workspace's
--- @param parent? agent.Thread whose subagent it is
function M.resume(which, parent)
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
  switch(adopt(err and error(err) or snapshot, parent), root)
end

--- @async
function M.back()
  M.resume((M.current().parent or task.fail("This is not a subagent's thread.")).id)
end

--- @async
--- @param root string
--- @param or_latest? boolean
--- @return agent.Snapshot? snapshot of the thread that most needs a client, of those that have none
local function resume_left(root, or_latest)
  local list = sidecar.try('agent/thread/list', { workspace = vim.uri_from_fname(root) })
  local first = {}
  for i, summary in ipairs(list and list.threads or {}) do
    if (summary.clients or 0) == 0 and not M.find(summary.threadId) then
      local activity = summary.activity or 'closed'
      first[activity] = first[activity] or summary
      first.latest = first.latest or i == 1 and or_latest and summary
    end
  end
  local left = first.waiting or first.running or first.latest
  return left and sidecar.try('agent/thread/resume', { threadId = left.threadId }) or nil
end

--- Takes up a turn that was left to go on in this project, unless the user has a thread there.
--- @async
--- @param or_latest? boolean whether the latest thread will do, if no turn goes on
function M.pick_up(or_latest)
  local fresh, root = M.current(), project.root()
  if fresh.has_turns or looking[root] or not (by_default[root] or or_latest) then
    return
  end
  looking[root] = true
  local snapshot = resume_left(root, or_latest)
  looking[root] = nil
  local thread = snapshot and adopt(snapshot)
  if thread and shown[root] == fresh and not fresh.has_turns and not busy(fresh) then
    switch(thread, root)
  elseif thread and thread:working() and shown[root] ~= thread then
    shown[root]:report(
      ('"%s" is still working. :Agent resume shows it.'):format(thread.state.title)
    )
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
  switch(adopt(sidecar.call('agent/thread/fork', { threadId = thread.id, turnId = turn_id })), root)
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

--- Puts a new thread in the place of one that has been deleted.
--- @param thread agent.Thread
local function discard(thread)
  thread:disconnect()
  for root in pairs(shown) do
    if shown[root] == thread then
      switch(Thread.new(root), root)
    end
  end
end

--- Opens a thread afresh: its sidecar has gone, or another client has rewound or deleted it.
--- @async
--- @param thread agent.Thread
function M.rejoin(thread)
  thread:disconnect()
  local err = thread:connect()
  if err and vim.tbl_get(err, 'data', 'kind') == 'notFound' then
    discard(thread)
    M.current():report(('"%s" has been deleted.'):format(thread.state.title))
  elseif err then
    error(err)
  end
end

--- @async
function M.delete()
  local summary = pick('Delete')
  task.confirm(('Delete "%s" for good?'):format(summary.title), 'Delete')
  sidecar.call('agent/thread/delete', { threadId = summary.threadId })
  local thread = M.find(summary.threadId)
  if thread then
    discard(thread)
  end
  require('agent-sidecar.drafts').remove(summary.threadId)
  ui.notify('Deleted ' .. summary.title)
end

--- @async
function M.restart()
  sidecar.stop(vim.tbl_map(function(thread)
    return thread.id
  end, M.connected()))
  local thread = M.current()
  thread:settings()
  thread:report('The sidecar was restarted.')
end

return M
