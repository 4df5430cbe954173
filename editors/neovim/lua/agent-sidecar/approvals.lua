-- The queue of approvals and its window. The window never takes focus, its keys work
-- nowhere else, and they wait until the question has been in front of the user.
local approval_text = require('agent-sidecar.approval_text')
local config = require('agent-sidecar.config')
local diffview = require('agent-sidecar.diffview')
local panel = require('agent-sidecar.panel')
local status = require('agent-sidecar.status')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @class agent.Question
--- @field approval agent.Approval
--- @field reply fun(answer: agent.Answer)
--- @field hunk_at table<integer, agent.Hunk> by line number
--- @field cramped? boolean whether it has been found not to fit
--- @field view? agent.DiffView

--- @alias agent.ApprovalChoice { action: string, decision: string, option?: string }

--- The first is the one shown.
--- @type agent.Question[]
local queue = {}

--- The question that the answer keys act on, once the delay has passed.
--- @type agent.Question?
local armed
local arming = 0

--- @type integer?, agent.Question?
local buf, drawn

--- @return integer
function M.count()
  return #queue
end

--- @return boolean
local function focused()
  return api.nvim_get_current_buf() == buf
end

local function restart_delay()
  armed, arming = nil, arming + 1
  local attempt = arming
  vim.defer_fn(function()
    if attempt == arming and focused() then
      armed = queue[1]
      M.draw()
    end
  end, config.options.approval_delay)
end

--- Has the chat show whether an approval's item is held up. A subagent's may have several.
--- @param approval agent.Approval
local function mark_item(approval)
  local waiting = vim.iter(queue):any(function(question)
    return question.approval.itemId == approval.itemId
  end)
  local thread = threads.find(approval.threadId) or threads.current()
  thread.transcript:set_waiting(approval.itemId, waiting)
end

--- @param question agent.Question
--- @param answer? agent.Answer none leaves the sidecar's request open
local function settle(question, answer)
  local remaining = vim.tbl_filter(function(other)
    return other ~= question
  end, queue)
  if #remaining == #queue then
    return
  end
  queue = remaining
  mark_item(question.approval)
  if answer then
    question.reply(answer)
  end
  if question.view then
    question.view:close()
  end
  M.draw()
  status.changed()
  ui.emit('AgentApprovalResolved', { approvalId = question.approval.approvalId })
end

--- @param approval agent.Approval
--- @return integer[]? ids of the hunks to apply, if some are skipped
local function wanted_hunks(approval)
  local ids, skipping = {}, false
  for _, change in ipairs(approval.changes or {}) do
    for _, hunk in ipairs(change.hunks) do
      skipping = skipping or hunk.state == 'reverted'
      ids[#ids + 1] = hunk.state ~= 'reverted' and hunk.id or nil
    end
  end
  return skipping and ids or nil
end

--- A question of the model's allows nothing, so the keys that allow do not answer it.
--- @async
--- @param question agent.Question
--- @param choice agent.ApprovalChoice
local function reply_to(question, choice)
  local words = choice.option
  if choice.action == 'decline_with_reason' then
    words = vim.trim(task.input('Your answer: '))
  end
  if words and words ~= '' then
    settle(question, { decision = 'accept', feedback = words })
  elseif choice.action == 'decline' or choice.action == 'cancel' then
    settle(question, { decision = choice.decision })
  else
    ui.notify('Press the number of an answer.', vim.log.levels.WARN)
  end
end

--- @async
--- @param choice agent.ApprovalChoice
local function choose(choice)
  local question = queue[1]
  if not question or armed ~= question then
    -- Someone who is typing, in the belief that this is the prompt, keeps it locked.
    return restart_delay()
  elseif question.approval.options then
    return reply_to(question, choice)
  end
  local offered = question.approval.choices
  if choice.decision == 'accept' and not vim.list_contains(offered, 'accept') then
    -- The question is then about the whole thread, and a plain yes answers that.
    choice = { action = choice.action, decision = 'acceptForThread' }
  end
  if not vim.list_contains(offered, choice.decision) then
    return ui.notify('That choice is not offered here.', vim.log.levels.WARN)
  end
  local answer = { decision = choice.decision }
  if choice.action == 'decline_with_reason' then
    answer.feedback = task.input('Tell the model why: ')
  elseif vim.startswith(choice.decision, 'accept') then
    answer.hunks = wanted_hunks(question.approval)
    if answer.hunks and #answer.hunks == 0 then
      answer = { decision = 'decline' }
    end
  end
  settle(question, answer)
end

local function skip_hunk()
  local hunk = queue[1].hunk_at[vim.fn.line('.')]
  if not hunk then
    return ui.notify('The cursor is not on a hunk.', vim.log.levels.WARN)
  end
  hunk.state = hunk.state ~= 'reverted' and 'reverted' or nil
  M.draw()
end

local function compare()
  local question = queue[1]
  local changes = question.approval.changes
  if not changes then
    return
  elseif question.view then
    question.view:close()
  end
  question.view = diffview.open(changes, 1, {
    labels = { after = 'proposed', kept = 'included', reverted = 'skipped' },
    resolve = function(hunks, state)
      for _, hunk in ipairs(hunks) do
        hunk.state = state
      end
      return changes
    end,
  })
end

--- @return integer buf
local function buffer()
  if buf and api.nvim_buf_is_loaded(buf) then
    return buf
  end
  buf, drawn = ui.scratch('approval'), nil
  local actions = {
    skip_hunk = { 'Skip or include this hunk', skip_hunk },
    diff = { 'Compare side by side', compare },
    leave = { 'Leave it for later', panel.leave },
    next = {
      'Show the next approval',
      function()
        table.insert(queue, table.remove(queue, 1))
        M.draw()
      end,
    },
    previous = {
      'Show the previous approval',
      function()
        table.insert(queue, 1, table.remove(queue))
        M.draw()
      end,
    },
  }
  for _, choice in ipairs(approval_text.choices) do
    actions[choice.action] = {
      (choice.label:gsub('^.', string.upper)),
      function()
        choose(choice)
      end,
    }
  end
  ui.bind(buf, 'approval', actions)
  api.nvim_create_autocmd({ 'BufEnter', 'BufLeave' }, {
    buffer = buf,
    callback = function()
      restart_delay()
      vim.schedule(M.draw)
    end,
  })
  -- Wrapped lines hang after what this matches.
  vim.bo[buf].formatlistpat = [[\v^(│ | \S+  |(Thread|Machine|Folder|Why) +)]]
  vim.bo[buf].filetype = 'agentapproval'
  return buf
end

--- Only a question's options take digits, which otherwise stay counts.
--- @param options string[]
local function bind_digits(options)
  for digit = 1, 9 do
    local key, option = tostring(digit), options[digit]
    if option then
      vim.keymap.set('n', key, function()
        task.run(choose, { action = 'accept', decision = 'accept', option = option })
      end, { buffer = buffer(), nowait = true, desc = 'Give this answer' })
    else
      pcall(vim.keymap.del, 'n', key, { buffer = buffer() })
    end
  end
end

--- Shows the first question, if the panel is in sight.
function M.draw()
  local question = queue[1]
  if vim.fn.getcmdwintype() ~= '' then
    return -- No window can open or close until CmdwinLeave.
  elseif not question then
    drawn = nil
    return panel.hide_approval()
  elseif not panel.visible() then
    return
  elseif not panel.has_room_for_approval() then
    return ui.notify('Enlarge the chat, then :Agent approval', vim.log.levels.WARN)
  end
  local function show(cramped)
    ui.update(buffer(), approval_text.describe(question, cramped))
    return panel.show_approval(buffer(), cramped)
  end
  local win, whole = show(question.cramped == true)
  if not whole and not question.cramped then
    question.cramped = true
    win, whole = show(true)
  end
  if drawn ~= question then
    drawn = question
    bind_digits(question.approval.options or {})
    api.nvim_win_set_cursor(win, { 1, 0 })
    restart_delay()
  end

  local title = question.approval.options and 'Question' or 'Approval'
  title = #queue > 1 and ('%s, 1 of %d'):format(title, #queue) or title
  local hint = armed == question and 'choose' or focused() and '…' or ':Agent approval'
  local heading = whole and title or '↓ more · ' .. title
  ui.set_bar(win, { { heading, 'AgentWarning' } }, { { hint, 'AgentKey' } })
end

--- Puts the questions of the thread in sight before those of others, unless the user is reading one.
local function own_first()
  if #queue < 2 or focused() then
    return
  end
  local thread, own, others = threads.current(), {}, {}
  for _, question in ipairs(queue) do
    table.insert(
      question.approval.threadId == (thread.parent or thread).id and own or others,
      question
    )
  end
  queue = vim.list_extend(own, others)
end

--- Moves the cursor to the first question.
function M.focus()
  if #queue == 0 then
    return ui.notify('No approval is waiting.')
  end
  if not panel.visible() then
    panel.open()
  end
  M.draw()
  vim.cmd('stopinsert')
  vim.fn.win_gotoid(vim.fn.bufwinid(buffer()))
end

--- @async
--- @param approval agent.Approval
--- @return agent.Answer
function M.ask(approval)
  local answer = task.await(function(reply)
    queue[#queue + 1] = { approval = approval, reply = reply, hunk_at = {} }
    mark_item(approval)
    status.changed()
    -- Later, so that one withdrawn at once is never shown.
    vim.schedule(function()
      own_first()
      M.draw()
      if #queue > 0 and not panel.visible() then
        ui.notify(':Agent approval: ' .. approval.title, vim.log.levels.WARN)
      end
    end)
    ui.emit('AgentApprovalRequested', approval)
  end)
  return answer
end

--- @param id string
function M.withdraw(id)
  for _, question in ipairs(queue) do
    if question.approval.approvalId == id then
      settle(question, { decision = 'decline' })
    end
  end
end

--- Drops approvals without an answer, since they may still wait for another client.
--- @param thread_id? string by default, those of every thread
function M.abandon(thread_id)
  for _, question in ipairs(queue) do
    if not thread_id or question.approval.threadId == thread_id then
      settle(question)
    end
  end
end

api.nvim_create_autocmd({ 'TabEnter', 'VimResized', 'CmdwinLeave' }, {
  group = ui.group,
  callback = vim.schedule_wrap(function(event)
    for _, question in ipairs(event.event == 'VimResized' and queue or {}) do
      question.cramped = nil
    end
    if event.event == 'TabEnter' then
      own_first()
    end
    M.draw()
  end),
})

return M
