-- Has the agent change some lines where they are, with the panel out of the way.
local attachments = require('agent-sidecar.attachments')
local files = require('agent-sidecar.files')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local namespace = api.nvim_create_namespace('agent-sidecar.edit')
local M = {}

local framing = 'Make this change to the selected lines, in their file. Leave the rest as it is.'

--- @async
--- @param thread agent.Thread
--- @param turn_id string
--- @return string? status nil if the sidecar stopped first
local function await_end(thread, turn_id)
  local listener
  local status = task.await(function(done)
    listener = api.nvim_create_autocmd('User', {
      pattern = { 'AgentTurnCompleted', 'AgentStatusChanged' },
      callback = function(event)
        local outcome = event.data or {}
        if outcome.turnId == turn_id or not thread.connected then
          done(outcome.status)
        end
      end,
    })
  end)
  api.nvim_del_autocmd(listener)
  return status
end

--- @param thread agent.Thread
--- @param path string
--- @return boolean whether it is the user's own copy of a file that the thread has in a worktree
local function beside_worktree(thread, path)
  local worktree = thread:worktree()
  return worktree ~= nil
    and vim.startswith(path, thread.root .. '/')
    and not vim.startswith(path, worktree .. '/')
end

--- @async
--- @param range { [1]: integer, [2]: integer }
--- @param instruction string by default the user is asked
function M.selection(range, instruction)
  local buf, thread = api.nvim_get_current_buf(), threads.current()
  if not files.of(buf) then
    task.fail('Select lines of a file, then run :Agent edit.')
  elseif files.remote(buf) and vim.bo[buf].modified then
    task.fail('Write this remote file first: the agent cannot see its unsaved text.')
  end
  local selection = attachments.selection(range[1], range[2])
  instruction = instruction ~= '' and instruction or vim.trim(task.input('Edit: '))
  if instruction == '' then
    return
  elseif thread:settings().mode == 'plan' then
    task.fail('Nothing can be changed in plan mode; :Agent mode default leaves it.')
  elseif beside_worktree(thread, api.nvim_buf_get_name(buf)) then
    task.fail('This thread works in a worktree. :Agent open reaches its copy of this file.')
  end

  local turn_id = thread:send(instruction .. '\n\n' .. framing, { selection })
  local mark = api.nvim_buf_is_loaded(buf)
    and api.nvim_buf_set_extmark(buf, namespace, range[1] - 1, 0, {
      end_row = range[2] - 1,
      strict = false,
      sign_text = '●',
      sign_hl_group = 'AgentRunning',
      virt_text = { { ' the agent is editing…', 'AgentRunning' } },
    })
  local status = await_end(thread, turn_id)
  if mark and api.nvim_buf_is_valid(buf) then
    api.nvim_buf_del_extmark(buf, namespace, mark)
  end
  local review = status == 'completed' and thread:try('agent/review/read', { turnId = turn_id })
  if review and #review.changes > 0 then
    ui.notify('Edited. :Agent hunks goes to the changes, and :Agent undo takes them back.')
  elseif status ~= 'interrupted' and thread == threads.current() then
    require('agent-sidecar.panel').open() -- it has a question or an excuse
  end
end

return M
