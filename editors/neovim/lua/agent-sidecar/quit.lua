-- Quitting while the agent works.
local task = require('agent-sidecar.task')
local terminals = require('agent-sidecar.terminal')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

local turn_name = 'Agent turn, still running'
local answer_ms, reading_ms = 300, 1500

--- @return agent.Thread[]
local function working()
  return vim.tbl_filter(function(thread)
    return thread:working() or #thread.queued > 0
  end, threads.connected())
end

--- No autocommand can call off a quit, but an unsaved buffer does, unless it is forced.
--- So a running turn stands in the way as one, for as long as the command lasts.
local function stand_in_the_way()
  local thread = working()[1]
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
  local ending, staying = {}, 0
  for _, thread in ipairs(working()) do
    ending[#ending + 1] = ('the turn "%s"'):format(thread.state.title)
  end
  for _, thread in ipairs(threads.connected()) do
    for _, terminal in ipairs((thread:try('agent/terminal/list') or {}).terminals or {}) do
      if terminal.jobId then
        staying = staying + 1
      else
        ending[#ending + 1] = terminals.describe(terminal)
      end
    end
  end
  local parts = {}
  if staying > 0 then
    parts[1] = ('%d detached left running (agent-sidecar jobs)'):format(staying)
  end
  if #ending > 0 then
    parts[#parts + 1] = 'ending ' .. table.concat(ending, ', ')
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
