-- The column of windows beside the user's files: the chat, an approval if there is one, the prompt.
-- Each tab page has its own, which shows the thread of that tab page's project.
local config = require('agent-sidecar.config')
local project = require('agent-sidecar.project')
local status = require('agent-sidecar.status')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @class agent.Panel
--- @field thread agent.Thread
--- @field wins table<'chat'|'approval'|'prompt', integer?>
--- @field bufs table<integer, integer> what belongs in each window
--- @field outdated? boolean whether the screen was resized while its tab page was out of sight
--- @field before_approval? { width: integer, prompt_height: integer }
--- @field squeezed? table<integer, table> the view of each code window, while an approval has its columns

--- @type table<integer, agent.Panel> by tab page
local panels = {}

--- A share of a narrow screen is widened to this, up to half of the screen.
local readable_width = 40
--- How wide an approval that does not fit becomes while the user is in it.
local approval_width = 72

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
}

--- @param win? integer
--- @return boolean
local function alive(win)
  return win ~= nil and api.nvim_win_is_valid(win)
end

--- @param panel agent.Panel
--- @return boolean
local function whole(panel)
  return alive(panel.wins.chat) and alive(panel.wins.prompt)
end

--- @return agent.Panel? panel of this tab page, if it is open
local function here()
  local panel = panels[api.nvim_get_current_tabpage()]
  return panel and whole(panel) and panel or nil
end

--- @return boolean
function M.visible()
  return here() ~= nil
end

--- Shows a buffer in one of the panel's windows, which is opened without focus if need be.
--- @param panel agent.Panel
--- @param name 'chat'|'approval'|'prompt'
--- @param buf integer
--- @param placement? vim.api.keyset.win_config
--- @return integer win
local function place(panel, name, buf, placement)
  local win = panel.wins[name]
  if not win or not alive(win) then
    win = api.nvim_open_win(buf, false, placement or {})
    panel.wins[name], vim.w[win].agent_window = win, true
  elseif api.nvim_win_get_buf(win) ~= buf then
    api.nvim_win_set_buf(win, buf)
  else
    return win
  end
  panel.bufs[win] = buf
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
  local panel = here()
  if panel then
    status.draw_bars(panel.thread, panel.wins.chat, panel.wins.prompt)
  end
end

--- @return integer
local function wanted_width()
  local width, columns = config.options.width, vim.o.columns
  if width < 1 then
    width = math.max(width * columns, math.min(readable_width, columns / 2))
  end
  return math.max(math.floor(math.min(width, columns - 2)), 1)
end

--- @return integer height with its bar
local function wanted_prompt_height()
  return math.max(math.min(config.options.prompt_height, math.floor(vim.o.lines / 7)), 1) + 1
end

--- Opens an empty code window beside the panel.
local function add_code_window()
  vim.cmd(config.options.side == 'right' and 'topleft vnew' or 'botright vnew')
  vim.wo.winfixwidth, vim.wo.winfixheight = false, false
  local panel = here()
  if panel then
    api.nvim_win_set_width(panel.wins.chat, wanted_width())
  end
end

--- Moves to a window where a file or terminal can be shown.
function M.leave()
  if vim.w.agent_window then
    local win = project.code_window()
    if win then
      api.nvim_set_current_win(win)
    else
      add_code_window()
    end
  end
end

--- @param tab integer
local function close(tab)
  local panel = panels[tab]
  local intact = panel and whole(panel)
  panels[tab] = nil
  for _, win in pairs(panel and panel.wins or {}) do
    if alive(win) and not intact and api.nvim_win_get_buf(win) ~= panel.bufs[win] then
      vim.w[win].agent_window = nil -- the user has made it a code window, as with :only and :edit
      ui.set_local(win, { winfixwidth = false, winfixheight = false })
    elseif alive(win) and not pcall(api.nvim_win_close, win, true) then
      -- It is the last window of all.
      api.nvim_win_call(win, function()
        vim.cmd('new')
      end)
      api.nvim_win_close(win, true)
    end
  end
end

function M.close()
  M.leave()
  close(api.nvim_get_current_tabpage())
end

--- @param panel agent.Panel
--- @param thread agent.Thread
local function show(panel, thread)
  panel.thread = thread
  local column = { split = config.options.side, win = -1, width = wanted_width() }
  local chat = place(panel, 'chat', thread.transcript:buffer(), column)
  local below = { split = 'below', win = chat, height = wanted_prompt_height() }
  place(panel, 'prompt', thread.prompt:buffer(), below)
end

--- Shows the current thread in this tab page, without taking focus.
function M.open()
  local thread, tab = threads.current(), api.nvim_get_current_tabpage()
  if not here() then
    close(tab)
    require('agent-sidecar.session').clear_dead_windows()
    panels[tab] = { thread = thread, wins = {}, bufs = {} }
  end
  show(panels[tab], thread)
  draw_bars()
  require('agent-sidecar.approvals').draw()
  task.run(thread.settings, thread)
  task.run(threads.pick_up)
end

--- Has each panel that shows one thread show another.
--- @param old agent.Thread
--- @param new agent.Thread
function M.replace(old, new)
  for _, panel in pairs(panels) do
    if panel.thread == old and whole(panel) then
      show(panel, new)
    end
  end
end

function M.focus_prompt()
  local panel = here()
  if not panel or panel.thread ~= threads.current() then
    M.open()
  end
  api.nvim_set_current_win(assert(here()).wins.prompt)
  vim.cmd('normal! G')
  vim.cmd('startinsert!')
end

function M.toggle()
  local panel = here()
  if panel and panel.thread == threads.current() then
    M.close()
  else
    M.focus_prompt()
  end
end

--- Whether the visible chat can be split into two windows, each with a bar and a line.
--- @return boolean
function M.has_room_for_approval()
  local wins = assert(here()).wins
  return alive(wins.approval) or api.nvim_win_get_height(wins.chat) >= 5
end

--- Scrolls the code windows back to where they were before narrowing wrapped their lines.
--- @param panel agent.Panel
local function restore_views(panel)
  for win, view in pairs(panel.squeezed or {}) do
    if alive(win) and vim.fn.line('.', win) == view.lnum then
      api.nvim_win_call(win, function()
        vim.fn.winrestview(view)
      end)
    end
  end
  panel.squeezed = nil
end

--- Shows an approval between the chat and the prompt, which must be visible.
--- One that is `cramped` gets all the rows that can be spared and, under the cursor, more columns.
--- @param buf integer
--- @param cramped boolean
--- @return integer win
--- @return boolean whole whether all of it fits
function M.show_approval(buf, cramped)
  local panel = assert(here())
  local chat, prompt = assert(panel.wins.chat), assert(panel.wins.prompt)
  local usual = panel.before_approval
    or { width = api.nvim_win_get_width(chat), prompt_height = api.nvim_win_get_height(prompt) }
  panel.before_approval = usual
  local win = place(panel, 'approval', buf, { split = 'below', win = chat, height = 2 })
  ui.set_local(win, { winbar = ' ' })
  local widened = cramped and win == api.nvim_get_current_win()
  local width = widened and math.min(approval_width, vim.o.columns - 12) or 0
  if widened and not panel.squeezed then
    panel.squeezed = {}
    for _, code in ipairs(project.code_windows()) do
      panel.squeezed[code] = api.nvim_win_call(code, vim.fn.winsaveview)
    end
  end
  api.nvim_win_set_width(chat, math.max(usual.width, width))
  if not widened then
    restore_views(panel)
  end

  local wanted, room = api.nvim_win_text_height(win, {}).all + 1, 0
  for _, each in pairs(panel.wins) do
    room = room + api.nvim_win_get_height(each)
  end
  local least_chat, least_prompt = 4, usual.prompt_height
  if cramped then
    least_chat, least_prompt = 2, 2
  end
  local height = math.min(wanted, math.max(room - least_chat - least_prompt, 2))
  local prompt_height = math.min(usual.prompt_height, room - height - least_chat)
  api.nvim_win_set_height(prompt, math.max(prompt_height, least_prompt))
  api.nvim_win_set_height(chat, room - height - api.nvim_win_get_height(prompt))
  return win, height == wanted
end

--- Closes the approval windows. If the user is in one, they go back to where they came from.
function M.hide_approval()
  for _, panel in pairs(panels) do
    local win, usual = panel.wins.approval, panel.before_approval
    panel.wins.approval, panel.before_approval = nil, nil
    if win == api.nvim_get_current_win() then
      vim.cmd('silent! wincmd p')
    end
    if win and alive(win) then
      api.nvim_win_close(win, true)
    end
    if usual and whole(panel) then
      api.nvim_win_set_height(panel.wins.prompt, usual.prompt_height)
      api.nvim_win_set_width(panel.wins.chat, usual.width)
    end
    restore_views(panel)
  end
end

--- Moves a buffer that was opened in one of the panel's windows, as by :edit, to a code window.
--- @param panel agent.Panel
--- @param name 'chat'|'approval'|'prompt'
local function evict(panel, name)
  local win = assert(panel.wins[name])
  local own, stray = panel.bufs[win], api.nvim_win_get_buf(win)
  if not api.nvim_buf_is_loaded(own) then -- the user deleted it, and Neovim showed another
    return M.close()
  end
  local view, focused = api.nvim_win_call(win, vim.fn.winsaveview), api.nvim_get_current_win()
  api.nvim_set_current_win(win)
  M.leave()
  vim.cmd('hide buffer ' .. stray)
  vim.fn.winrestview(view)
  place(panel, name, own)
  if focused ~= win then
    api.nvim_set_current_win(focused)
  end
end

--- @param frame table as from winlayout()
--- @param panel agent.Panel
--- @return integer[] wins in the frame or, if that is less, in its smallest part with the whole panel
local function windows_with(frame, panel)
  if frame[1] == 'leaf' then
    return { frame[2] }
  end
  local all = {}
  for _, part in ipairs(frame[2]) do
    local wins = windows_with(part, panel)
    if vim.list_contains(wins, panel.wins.chat) and vim.list_contains(wins, panel.wins.prompt) then
      return wins
    end
    vim.list_extend(all, wins)
  end
  return all
end

--- Moves the files that were split off inside the panel, as by :vsplit, to beside a code window.
--- @param panel agent.Panel
local function evict_splits(panel)
  local inside, strays, target = windows_with(vim.fn.winlayout(), panel), {}, nil
  for _, win in ipairs(project.code_windows()) do
    if not vim.list_contains(inside, win) then
      target = target or win
    elseif not vim.tbl_contains(panel.bufs, api.nvim_win_get_buf(win)) then
      strays[#strays + 1] = win
    end
  end
  for _, win in ipairs(target and strays or {}) do
    local chat, prompt = assert(panel.wins.chat), assert(panel.wins.prompt)
    local width = api.nvim_win_get_width
    local vertical = width(win) < math.max(width(chat), width(prompt))
    if pcall(vim.fn.win_splitmove, win, target, { vertical = vertical }) then -- it may have no room
      api.nvim_win_set_width(chat, wanted_width())
      api.nvim_win_set_height(prompt, wanted_prompt_height())
      require('agent-sidecar.approvals').draw()
    end
  end
end

--- Puts right whatever the user's commands have done to this tab page's panel.
local function mend()
  for tab, panel in pairs(panels) do
    if not whole(panel) then
      close(tab) -- the chat and the prompt close together
    end
  end
  local panel = here()
  if not panel or vim.fn.getcmdwintype() ~= '' then
    return
  end
  for name, win in pairs(panel.wins) do
    if here() and alive(win) and api.nvim_win_get_buf(win) ~= panel.bufs[win] then
      evict(panel, name)
    end
  end
  if here() then
    evict_splits(panel)
  end
  if here() and not project.code_window() then
    if vim.fn.tabpagenr('$') > 1 then
      return close(api.nvim_get_current_tabpage())
    end
    add_code_window()
  end
  if here() and panel.thread ~= threads.current() then
    local left = panel.thread
    M.open()
    status.changed()
    if not left.transcript:shown_anywhere() then
      threads.rest(left)
    end
  end
  draw_bars()
end

local mending = false

api.nvim_create_autocmd({ 'WinClosed', 'BufWinEnter', 'WinEnter', 'DirChanged' }, {
  group = ui.group,
  callback = function()
    -- Later, since the command that is under way may yet move the cursor or close more.
    if next(panels) and not mending then
      mending = true
      vim.schedule(function()
        mending = false
        mend()
      end)
    end
  end,
})

api.nvim_create_autocmd('User', {
  group = ui.group,
  pattern = 'AgentStatusChanged',
  callback = draw_bars,
})

api.nvim_create_autocmd('WinResized', {
  group = ui.group,
  callback = function()
    local panel = here()
    local chat = panel and panel.wins.chat
    draw_bars()
    if chat and vim.fn.line('.', chat) == vim.fn.line('$', chat) then
      ui.scroll_to_end(chat)
    end
  end,
})

api.nvim_create_autocmd({ 'VimResized', 'TabEnter' }, {
  group = ui.group,
  desc = 'The panel keeps its share of the screen',
  callback = function(event)
    for _, panel in pairs(event.event == 'VimResized' and panels or {}) do
      panel.outdated = true
    end
    local panel = here()
    if panel and panel.outdated then
      local usual = { width = wanted_width(), prompt_height = wanted_prompt_height() }
      panel.outdated, panel.before_approval = nil, panel.before_approval and usual
      api.nvim_win_set_width(panel.wins.chat, usual.width)
      api.nvim_win_set_height(panel.wins.prompt, usual.prompt_height)
    end
  end,
})

api.nvim_create_autocmd('QuitPre', {
  group = ui.group,
  desc = 'The panel alone does not keep a tab page open',
  callback = function()
    local win = api.nvim_get_current_win()
    if here() and vim.deep_equal(project.code_windows(), { win }) then
      M.close()
      ui.after_command(function()
        if alive(win) then -- the quit was refused
          api.nvim_set_current_win(win)
          M.open()
        end
      end)
    end
  end,
})

return M
