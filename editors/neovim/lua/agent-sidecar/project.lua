-- Which project the user is in: the working directory of their code window.
local api = vim.api
local M = {}

--- @param win integer
--- @return boolean
local function holds_code(win)
  return api.nvim_win_is_valid(win)
    and not vim.w[win].agent_window
    and api.nvim_win_get_config(win).relative == ''
end

--- @return integer[] wins of this tab page that are neither floats nor the plugin's
function M.code_windows()
  return vim.tbl_filter(holds_code, api.nvim_tabpage_list_wins(0))
end

--- @return integer? win the code window of this tab page that the user is in, or was in last
function M.code_window()
  local wins = M.code_windows()
  local previous = vim.fn.win_getid(vim.fn.winnr('#'))
  for _, win in ipairs({ api.nvim_get_current_win(), vim.t.agent_code_window or 0, previous }) do
    if vim.list_contains(wins, win) then
      return win
    end
  end
  return wins[1]
end

--- @type string?
local first_root

--- The project of each worktree that a thread has been shown in.
--- @type table<string, string>
local origins = {}

--- Keeps the user in a project when 'autochdir', or a plugin, follows a file into its worktree.
--- @param root string
--- @param cwd string of a thread that works in one
function M.add_worktree(root, cwd)
  local top = vim.fs.root(cwd, '.git')
  if top and top ~= vim.fs.root(root, '.git') then
    origins[top] = root
  end
end

--- @return string folder
function M.root()
  local cwd = vim.fn.getcwd(M.code_window() or 0)
  first_root = first_root or cwd
  for top, origin in pairs(origins) do
    if vim.startswith(cwd .. '/', top .. '/') then
      return origin
    end
  end
  -- With 'autochdir' the directory follows each file, and so says nothing of the project.
  return vim.o.autochdir and (vim.fs.root(cwd, '.git') or first_root) or cwd
end

api.nvim_create_autocmd('WinLeave', {
  group = api.nvim_create_augroup('agent-sidecar.project', {}),
  callback = function()
    if holds_code(api.nvim_get_current_win()) then
      vim.t.agent_code_window = api.nvim_get_current_win()
    end
  end,
})

return M
