-- A session file restores the plugin's windows as empty buffers. This puts a live panel in their place.
local api = vim.api
local M = {}

local restoring = false

local kinds = { 'chat', 'prompt', 'approval', 'before', 'after', 'terminal', 'machines', 'popup' }

--- @param buf integer
--- @return string? kind of the window that it was, if it is only the name of one
local function dead_kind(buf)
  local name = api.nvim_buf_get_name(buf)
  local kind = name:match('/Agent (%l+) ?%d*$') or name:match('^agent%-sidecar://%d+/(.*)')
  if vim.list_contains(kinds, kind) and not vim.b[buf].agent_live and not vim.bo[buf].modified then
    return not vim.uv.fs_stat(name) and kind or nil
  end
end

--- @return table<integer, true> tabs that had a panel
function M.clear_dead_windows()
  local tabs = {}
  for _, buf in ipairs(api.nvim_list_bufs()) do
    local kind = dead_kind(buf)
    for _, win in ipairs(kind == 'chat' and vim.fn.win_findbuf(buf) or {}) do
      tabs[api.nvim_win_get_tabpage(win)] = true
    end
    if kind then
      api.nvim_buf_delete(buf, { force = true })
    end
  end
  return tabs
end

--- Opens the panel, with its project's latest thread, as each tab page that had one comes into sight.
local function restore()
  local tabs = M.clear_dead_windows()
  local function reopen()
    if tabs[api.nvim_get_current_tabpage()] then
      tabs[api.nvim_get_current_tabpage()] = nil
      require('agent-sidecar.task').run(require('agent-sidecar.threads').pick_up, true)
      require('agent-sidecar.panel').open()
    end
  end
  if next(tabs) then
    api.nvim_create_autocmd('TabEnter', {
      group = api.nvim_create_augroup('agent-sidecar.session', {}),
      callback = vim.schedule_wrap(reopen),
    })
    reopen()
  end
end

--- Handles SessionLoadPost, which comes for each buffer. A plugin manager that loads
--- this plugin for the event may repeat it only once, so all buffers are looked at.
function M.loaded()
  if not restoring and vim.iter(api.nvim_list_bufs()):any(dead_kind) then
    restoring = true
    vim.cmd.redraw() -- or the message for each of those buffers would wait for Enter
    vim.schedule(function()
      restoring = false
      restore()
    end)
  end
end

api.nvim_create_autocmd({ 'BufNew', 'BufEnter' }, {
  group = api.nvim_create_augroup('agent-sidecar.session-names', {}),
  desc = 'A session that is being loaded needs the names of the live buffers',
  callback = function()
    for _, buf in ipairs(vim.g.SessionLoad and api.nvim_list_bufs() or {}) do
      if vim.b[buf].agent_live and #vim.fn.win_findbuf(buf) == 0 then
        api.nvim_buf_delete(buf, { force = true }) -- a thread makes its buffers again
      end
    end
  end,
})

return M
