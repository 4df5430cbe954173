-- Quitting while the agent works.
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local terminals = require('agent-sidecar.terminal')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

local turn_name = 'Agent turn, still running'
local answer_ms, reading_ms = 300, 1500

--- @return boolean
local function stays_behind()
  local running = sidecar.running()
  return running ~= nil and running.stays_behind
end

--- @param thread agent.Thread
--- @return boolean
local function working(thread)
  return not thread.parent and (thread:working() or #thread.queued > 0)
end

--- @param thread agent.Thread
--- @return boolean
local function would_lose_work(thread)
  if not stays_behind() then
    return working(thread)
  end
  return vim.iter(thread.queued):any(function(queued)
    return not queued.item_id -- the sidecar has yet to take it
  end)
end

--- No autocommand can call off a quit, but an unsaved buffer does, unless it is forced.
--- So a turn that would end stands in the way as one, for as long as the command lasts.
local function stand_in_the_way()
  local thread = vim.iter(threads.connected()):find(would_lose_work)
  if not thread or vim.fn.bufexists(turn_name) == 1 then
    return
  end
  local origin, buf = api.nvim_get_current_win(), api.nvim_create_buf(false, true)
  api.nvim_buf_set_name(buf, turn_name)
  vim.bo[buf].buftype, vim.bo[buf].modified = 'acwrite', true
  api.nvim_create_autocmd('BufWriteCmd', { buffer = buf, callback = function() end })
  -- Neovim goes to an unsaved buffer, and without this window would put it into the user's.
  local nowhere = { relative = 'editor', row = 0, col = 0, width = 1, height = 1, hide = true }
  api.nvim_open_win(buf, false, vim.tbl_extend('error', nowhere, { noautocmd = true }))
  ui.after_command(function()
    local entered = api.nvim_get_current_buf() == buf
    api.nvim_buf_delete(buf, { force = true })
    if entered and api.nvim_win_is_valid(origin) then
      api.nvim_set_current_win(origin)
    end
    ui.notify(':qa! quits and ends the running turn: ' .. thread.state.title, vim.log.levels.WARN)
  end)
end

--- @async
--- @return string? notice of what quitting ends and leaves, if there is any
local function quit_notice()
  local going_on, ending, detached = {}, {}, 0
  for _, thread in ipairs(threads.connected()) do
    local lasts = stays_behind() and (working(thread) or thread.state.otherClients)
    if working(thread) then
      table.insert(lasts and going_on or ending, ('the turn "%s"'):format(thread.state.title))
    end
    for _, terminal in ipairs((thread:try('agent/terminal/list') or {}).terminals or {}) do
      if terminal.jobId then
        detached = detached + 1
      elseif not lasts then
        ending[#ending + 1] = terminals.describe(terminal)
      end
    end
  end
  local parts = {}
  if #going_on > 0 then
    parts[1] = 'going on (agent-sidecar attach) with ' .. table.concat(going_on, ', ')
  end
  if detached > 0 then
    parts[#parts + 1] = ('%d detached left running (agent-sidecar jobs)'):format(detached)
  end
  if #ending > 0 then
    parts[#parts + 1] = (stays_behind() and 'soon ending ' or 'ending ')
      .. table.concat(ending, ', ')
  end
  return #parts > 0 and 'Agent: ' .. table.concat(parts, '; ') or nil
end

--- The notice stays for a moment, or until a key is pressed.
local function say_what_ends()
  local notice = vim.v.dying == 0 and task.block(answer_ms, quit_notice)
  if notice then
    api.nvim_echo({ { text.fit(notice, vim.v.echospace), 'WarningMsg' } }, true, {})
    vim.cmd.redraw()
    vim.wait(reading_ms, function()
      return #api.nvim_list_uis() == 0 or vim.fn.getchar(1) ~= 0
    end, 50)
  end
end

function M.guard()
  local group = api.nvim_create_augroup('agent-sidecar.quit', {})
  api.nvim_create_autocmd('ExitPre', { group = group, callback = stand_in_the_way })
  api.nvim_create_autocmd('VimLeavePre', { group = group, callback = say_what_ends })
end

return M
