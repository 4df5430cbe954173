-- What the plugin's windows and buffers have in common.
local config = require('agent-sidecar.config')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')

local api = vim.api
local M = {}

--- @alias agent.Chunk { [1]: string, [2]: string? } text and its highlight group
--- @alias agent.Line string|agent.Chunk[]
--- @alias agent.Action { [1]: string, [2]: (async fun()), mode?: string|string[] } description and body

M.group = api.nvim_create_augroup('agent-sidecar', {})
local namespace = api.nvim_create_namespace('agent-sidecar')

local function define_highlights()
  for name, link in pairs({
    AgentTitle = 'Title',
    AgentUser = 'Function',
    AgentMachine = 'Special',
    AgentMuted = 'Comment',
    AgentKey = 'Special',
    AgentRunning = 'DiagnosticInfo',
    AgentOk = 'DiagnosticOk',
    AgentWarning = 'DiagnosticWarn',
    AgentError = 'DiagnosticError',
    AgentAdded = 'Added',
    AgentRemoved = 'Removed',
    AgentAddedLine = 'DiffAdd',
    AgentRemovedLine = 'DiffDelete',
  }) do
    api.nvim_set_hl(0, name, { link = link, default = true })
  end
end
define_highlights()
api.nvim_create_autocmd('ColorScheme', { group = M.group, callback = define_highlights })

--- Shows a message short enough never to raise the hit-enter prompt, which would eat a key.
--- @param message string
--- @param level? integer
function M.notify(message, level)
  -- Neovim turns an error message into an exception for whoever ran the command.
  level = math.min(level or vim.log.levels.INFO, vim.log.levels.WARN)
  vim.notify(text.fit(message, vim.v.echospace), level, { title = 'Agent' })
end

--- @param name string of a User autocommand
--- @param data? table
function M.emit(name, data)
  api.nvim_exec_autocmds('User', { pattern = name, data = data, modeline = false })
end

--- Calls back once the command that is under way is over, unless that ends Neovim.
--- vim.schedule would not wait for a question that the command asks, as with 'confirm'.
--- @param callback fun()
function M.after_command(callback)
  api.nvim_create_autocmd('SafeState', {
    group = M.group,
    callback = function()
      if not api.nvim_get_mode().mode:find('^[cr]') then
        vim.schedule(callback)
        return true
      end
    end,
  })
end

--- Creates a read-only buffer that no file is behind. Its name has no slash, so that a tab
--- page's label shows it whole. session.lua knows these names.
--- @param kind 'chat'|'prompt'|'approval'|'before'|'after'|'terminal'|'machines'|'popup'
--- @return integer buf
function M.scratch(kind)
  local buf = api.nvim_create_buf(false, true)
  vim.bo[buf].modifiable = false
  vim.bo[buf].undolevels = -1
  vim.b[buf].agent_live = true
  local name = 'Agent ' .. kind
  api.nvim_buf_set_name(buf, vim.fn.bufexists(name) == 1 and name .. ' ' .. buf or name)
  return buf
end

--- @param line agent.Line
--- @return string
function M.plain(line)
  if type(line) == 'string' then
    return line
  end
  local parts = {}
  for i, chunk in ipairs(line) do
    parts[i] = chunk[1]
  end
  return (table.concat(parts):gsub('\n', ' '))
end

--- Replaces rows `first` up to `last` (from 0, exclusive) of a read-only buffer.
--- @param buf integer
--- @param first integer
--- @param last integer
--- @param lines agent.Line[]
function M.write(buf, first, last, lines)
  if first ~= last then
    api.nvim_buf_clear_namespace(buf, namespace, first, last)
  end
  vim.bo[buf].modifiable = true
  api.nvim_buf_set_lines(buf, first, last, true, vim.tbl_map(M.plain, lines))
  vim.bo[buf].modifiable = false
  for i, line in ipairs(lines) do
    local column = 0
    for _, chunk in ipairs(type(line) == 'table' and line or {}) do
      local end_col = column + #chunk[1]
      if chunk[2] then
        local mark = { end_col = end_col, hl_group = chunk[2] }
        api.nvim_buf_set_extmark(buf, namespace, first + i - 1, column, mark)
      end
      column = end_col
    end
  end
end

--- Replaces all lines of a read-only buffer, and keeps each window's view of it.
--- @param buf integer
--- @param lines agent.Line[]
function M.update(buf, lines)
  local views = {}
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    views[win] = api.nvim_win_call(win, vim.fn.winsaveview)
  end
  M.write(buf, 0, -1, lines)
  for win, view in pairs(views) do
    api.nvim_win_call(win, function()
      vim.fn.winrestview(view)
    end)
  end
end

--- Sets options for a window, without passing them on to the next buffer shown in it.
--- @param win integer
--- @param options table<string, any>
function M.set_local(win, options)
  for name, value in pairs(options) do
    api.nvim_set_option_value(name, value, { win = win, scope = 'local' })
  end
end

--- Shows as much of a buffer's end as fits, unless the user is in that window.
--- @param win integer
function M.scroll_to_end(win)
  if win ~= api.nvim_get_current_win() then
    api.nvim_win_call(win, function()
      vim.fn.winrestview({ topline = 1, skipcol = 0 })
    end)
    api.nvim_win_set_cursor(win, { api.nvim_buf_line_count(api.nvim_win_get_buf(win)), 0 })
  end
end

--- Sets a window's bar to chunks whose text stays text.
--- @param win integer
--- @param left agent.Chunk[] cut short where the window is too narrow
--- @param right agent.Chunk[]
function M.set_bar(win, left, right)
  local function join(chunks, room)
    local items = {}
    for _, chunk in ipairs(chunks) do
      local shown = room > 0 and text.fit(chunk[1], room) or ''
      room = room - vim.fn.strdisplaywidth(shown)
      items[#items + 1] = (chunk[2] and '%#' .. chunk[2] .. '#' or '') .. shown:gsub('%%', '%%%%')
    end
    return table.concat(items, '%*') .. '%*'
  end
  local width = api.nvim_win_get_width(win) - 3
  local room = width - vim.fn.strdisplaywidth(M.plain(right))
  M.set_local(win, { winbar = ' ' .. join(left, room) .. '%= ' .. join(right, width) .. ' ' })
end

--- Shows lines in a focused float that closes when it is left.
--- @param title string
--- @param lines agent.Line[]
function M.popup(title, lines)
  local buf = M.scratch('popup')
  vim.bo[buf].bufhidden = 'wipe'
  M.write(buf, 0, -1, lines)
  local width = #title + 2
  for _, line in ipairs(api.nvim_buf_get_lines(buf, 0, -1, true)) do
    width = math.max(width, vim.fn.strdisplaywidth(line))
  end
  width = math.min(width + 1, vim.o.columns - 4)
  local win = api.nvim_open_win(buf, true, {
    relative = 'editor',
    row = 2,
    col = math.floor((vim.o.columns - width) / 2) - 1,
    width = width,
    height = 1,
    style = 'minimal',
    border = 'rounded',
    title = ' ' .. title .. ' ',
  })
  M.set_local(win, { wrap = true, linebreak = true, breakindent = true, winbar = '' })
  api.nvim_win_set_height(win, math.min(api.nvim_win_text_height(win, {}).all, vim.o.lines - 6))

  local function close()
    if api.nvim_win_is_valid(win) then
      api.nvim_win_close(win, true)
    end
  end
  vim.keymap.set('n', 'q', close, { buffer = buf, nowait = true })
  vim.keymap.set('n', '<Esc>', close, { buffer = buf, nowait = true })
  api.nvim_create_autocmd('WinLeave', { buffer = buf, callback = vim.schedule_wrap(close) })
end

--- @param scope string
--- @param action string
--- @return string[]
function M.keys(scope, action)
  local keys = config.options.keys[scope][action]
  return type(keys) == 'table' and keys or { keys or nil }
end

--- The key to name in a hint.
--- @param scope string
--- @param action string
--- @return string
function M.key(scope, action)
  return M.keys(scope, action)[1] or '(no key)'
end

--- Binds the configured keys of a scope in one buffer, and a key that lists them.
--- @param buf integer
--- @param scope string
--- @param actions table<string, agent.Action>
function M.bind(buf, scope, actions)
  local function help()
    local lines = {}
    for name, action in vim.spairs(actions) do
      local keys = table.concat(M.keys(scope, name), ' ')
      if keys ~= '' then
        lines[#lines + 1] = { { (' %-10s '):format(keys), 'AgentKey' }, { action[1] } }
      end
    end
    M.popup('Keys', lines)
  end
  for name, action in pairs(vim.tbl_extend('error', actions, { help = { 'List keys', help } })) do
    for _, key in ipairs(M.keys(scope, name)) do
      vim.keymap.set(action.mode or 'n', key, function()
        task.run(action[2])
      end, { buffer = buf, nowait = true, desc = action[1] })
    end
  end
end

--- An action that runs an :Agent subcommand.
--- @param description string
--- @param subcommand string
--- @return agent.Action
function M.command(description, subcommand)
  return {
    description,
    function()
      vim.cmd.Agent(subcommand)
    end,
  }
end

return M
