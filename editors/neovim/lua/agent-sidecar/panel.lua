-- The column of windows beside the user's files: the chat, an approval if there is one, the prompt.
local config = require('agent-sidecar.config')
local status = require('agent-sidecar.status')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @type table<'chat'|'approval'|'prompt', integer?>
local wins = {}

local look = {
  number = false,
  relativenumber = false,
  signcolumn = 'no',
  statuscolumn = '',
  colorcolumn = '',
  foldcolumn = '0',
  foldenable = false,
  list = false,
  spell = false,
  diff = false,
  scrollbind = false,
  cursorbind = false,
  wrap = true,
  linebreak = true,
  breakindent = true,
  breakindentopt = 'list:-1',
  showbreak = 'NONE',
  smoothscroll = true,
  scrolloff = 0,
  fillchars = 'eob: ',
  winfixwidth = true,
  winfixbuf = true,
}

--- @param win? integer
--- @return boolean
local function alive(win)
  return win ~= nil and api.nvim_win_is_valid(win)
end

--- @param win integer
--- @return boolean
local function ours(win)
  return vim.tbl_contains(wins, win)
end

--- @return integer[] wins of this tab page that are neither floats nor the panel's
local function user_windows()
  return vim.tbl_filter(function(win)
    return not ours(win) and api.nvim_win_get_config(win).relative == ''
  end, api.nvim_tabpage_list_wins(0))
end

--- @return boolean
function M.visible()
  return alive(wins.chat)
    and alive(wins.prompt)
    and api.nvim_win_get_tabpage(wins.chat) == api.nvim_get_current_tabpage()
end

--- Shows a buffer in one of the panel's windows, which is opened without focus if need be.
--- @param name 'chat'|'approval'|'prompt'
--- @param buf integer
--- @param placement vim.api.keyset.win_config
--- @return integer win
local function place(name, buf, placement)
  local win = wins[name]
  if not win or not alive(win) then
    win = api.nvim_open_win(buf, false, placement)
    wins[name] = win
  elseif api.nvim_win_get_buf(win) ~= buf then
    ui.set_local(win, { winfixbuf = false })
    api.nvim_win_set_buf(win, buf)
  else
    return win
  end
  ui.set_local(win, look)
  ui.set_local(win, { winfixheight = name ~= 'chat', conceallevel = name == 'chat' and 2 or 0 })
  -- The window bars say it all. A global status line stays the user's.
  ui.set_local(win, { statusline = vim.o.laststatus < 3 and ' ' or '' })
  if name == 'chat' then
    ui.set_local(win, { concealcursor = 'nc' })
    api.nvim_win_set_cursor(win, { api.nvim_buf_line_count(buf), 0 })
  end
  return win
end

local function draw_bars()
  if alive(wins.chat) and alive(wins.prompt) then
    status.draw_bars(wins.chat, wins.prompt)
  end
end

--- Moves to a window where a file or terminal can be shown.
function M.leave()
  if not ours(api.nvim_get_current_win()) then
    return
  end
  local candidates, previous = user_windows(), vim.fn.win_getid(vim.fn.winnr('#'))
  if #candidates == 0 then
    vim.cmd(config.options.side == 'right' and 'topleft vnew' or 'botright vnew')
  else
    api.nvim_set_current_win(vim.list_contains(candidates, previous) and previous or candidates[1])
  end
end

function M.close()
  M.leave()
  local closing = wins
  wins = {}
  for _, win in pairs(closing) do
    if alive(win) and not pcall(api.nvim_win_close, win, true) then
      -- It is the last window of all.
      api.nvim_win_call(win, function()
        vim.cmd('new')
      end)
      api.nvim_win_close(win, true)
    end
  end
end

--- Shows the current thread in this tab page, without taking focus.
function M.open()
  if not M.visible() then
    M.close()
  end
  local thread, options = threads.current(), config.options
  local width = math.floor(options.width < 1 and options.width * vim.o.columns or options.width)
  local chat = place('chat', thread.transcript:buffer(), {
    split = options.side,
    win = -1,
    width = math.max(width, 1),
  })
  place('prompt', thread.prompt:buffer(), {
    split = 'below',
    win = chat,
    height = options.prompt_height + 1,
  })
  draw_bars()
  require('agent-sidecar.approvals').draw()
  task.run(thread.settings, thread)
end

function M.focus_prompt()
  if not M.visible() then
    M.open()
  end
  api.nvim_set_current_win(wins.prompt)
  vim.cmd('normal! G')
  vim.cmd('startinsert!')
end

function M.toggle()
  if M.visible() then
    M.close()
  else
    M.focus_prompt()
  end
end

--- Whether the visible chat can be split into two windows, each with a bar and a line.
--- @return boolean
function M.has_room_for_approval()
  return alive(wins.approval) or api.nvim_win_get_height(wins.chat) >= 5
end

--- Shows an approval between the chat and the prompt, which must be visible.
--- @param buf integer
--- @return integer win
--- @return boolean whole whether all of it fits
function M.show_approval(buf)
  local win = place('approval', buf, { split = 'below', win = wins.chat, height = 2 })
  ui.set_local(win, { winbar = ' ' })
  local wanted = api.nvim_win_text_height(win, {}).all + 1
  local room = api.nvim_win_get_height(wins.chat) + api.nvim_win_get_height(win)
  local height = math.min(wanted, math.max(room - 4, 2))
  api.nvim_win_set_height(wins.chat, room - height)
  return win, height == wanted
end

--- Closes the approval window. If the user is in it, they go back to where they came from.
function M.hide_approval()
  local win = wins.approval
  wins.approval = nil
  if not win or not alive(win) then
    return
  elseif win == api.nvim_get_current_win() then
    vim.cmd('silent! wincmd p')
  end
  local prompt_height = alive(wins.prompt) and api.nvim_win_get_height(wins.prompt)
  api.nvim_win_close(win, true)
  if prompt_height then
    api.nvim_win_set_height(wins.prompt, prompt_height)
  end
end

api.nvim_create_autocmd('User', {
  group = ui.group,
  pattern = 'AgentStatusChanged',
  callback = draw_bars,
})

api.nvim_create_autocmd('WinResized', {
  group = ui.group,
  callback = function()
    draw_bars()
    if alive(wins.chat) and vim.fn.line('.', wins.chat) == vim.fn.line('$', wins.chat) then
      ui.scroll_to_end(wins.chat)
    end
  end,
})

api.nvim_create_autocmd('WinClosed', {
  group = ui.group,
  desc = 'The chat and the prompt close together',
  callback = function(event)
    local win = tonumber(event.match)
    if win == wins.chat or win == wins.prompt then
      vim.schedule(function()
        if not (alive(wins.chat) and alive(wins.prompt)) then
          M.close()
        end
      end)
    end
  end,
})

api.nvim_create_autocmd('QuitPre', {
  group = ui.group,
  desc = 'The panel alone does not keep a tab page open',
  callback = function()
    if M.visible() and vim.deep_equal(user_windows(), { api.nvim_get_current_win() }) then
      M.close()
    end
  end,
})

return M
