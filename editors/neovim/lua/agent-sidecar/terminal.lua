-- The agent's running commands as terminal buffers. The process stays where it is, on any
-- machine; the buffer only draws its output and forwards keys and sizes.
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @class agent.TerminalView
--- @field thread agent.Thread
--- @field terminal agent.Terminal
--- @field buf integer
--- @field channel integer
--- @field size? { rows: integer, cols: integer }

--- @type table<string, agent.TerminalView>
local views = {}

--- @param thread_id string
--- @param terminal_id integer
--- @return string
local function key(thread_id, terminal_id)
  return thread_id .. '/' .. terminal_id
end

--- @param view agent.TerminalView
--- @return boolean
local function attached(view)
  return views[key(view.thread.id, view.terminal.terminalId)] == view
end

--- @async
--- @param view agent.TerminalView
--- @param action string
--- @param params? table
--- @return agent.Error?
local function request(view, action, params)
  params = vim.tbl_extend('error', params or {}, { terminalId = view.terminal.terminalId })
  return select(2, view.thread:try('agent/terminal/' .. action, params))
end

--- @async
--- @param view agent.TerminalView
--- @param data string
local function type_into(view, data)
  local err = attached(view) and request(view, 'write', { data = vim.base64.encode(data) })
  if err and err.message and attached(view) then
    ui.notify(err.message, vim.log.levels.WARN)
  end
end

--- Gives the process the size of its largest window, as Neovim does for its own terminals.
--- @param view agent.TerminalView
local function resize(view)
  local size = { rows = 0, cols = 0 }
  for _, win in ipairs(vim.fn.win_findbuf(view.buf)) do
    local info = vim.fn.getwininfo(win)[1]
    size.rows = math.max(size.rows, info.height)
    size.cols = math.max(size.cols, info.width - info.textoff)
  end
  if view.terminal.tty and size.rows > 0 and not vim.deep_equal(size, view.size) then
    view.size = size
    task.run(request, view, 'resize', size)
  end
end

--- @param terminal agent.Terminal
--- @return string
function M.describe(terminal)
  local detached = terminal.jobId and ' (detached)' or ''
  return ('%s%s $ %s'):format(terminal.environmentId, detached, terminal.command)
end

--- @param view agent.TerminalView
local function show(view)
  require('agent-sidecar.panel').leave()
  local win = vim.fn.bufwinid(view.buf)
  if win == -1 then
    win = api.nvim_open_win(view.buf, false, { split = 'below' })
  end
  api.nvim_set_current_win(win)
  local terminal = view.terminal
  ui.set_local(win, { number = false, relativenumber = false, signcolumn = 'no' })
  ui.set_bar(
    win,
    { { terminal.environmentId, 'AgentMachine' }, { ' $ ' .. terminal.command } },
    { { terminal.tty and '' or 'takes only Ctrl-C', 'AgentMuted' } }
  )
end

--- @async
--- @param thread agent.Thread
--- @param terminal agent.Terminal
local function attach(thread, terminal)
  local id = key(thread.id, terminal.terminalId)
  local buf = ui.scratch('terminal')
  local view = { thread = thread, terminal = terminal, buf = buf }
  show(view)
  view.channel = api.nvim_open_term(buf, {
    force_crlf = not terminal.tty,
    on_input = vim.schedule_wrap(function(_, _, _, data)
      task.run(type_into, view, data)
    end),
  })
  views[id] = view
  vim.bo[buf].bufhidden = 'wipe'
  api.nvim_create_autocmd('BufWipeout', {
    buffer = buf,
    callback = function()
      if attached(view) then
        views[id] = nil
        task.run(request, view, 'detach')
      end
    end,
  })
  resize(view)
  local err = request(view, 'attach')
  if err then
    M.closed({ threadId = thread.id, terminalId = terminal.terminalId })
    error(err)
  end
end

--- @async
--- @param thread agent.Thread
--- @param item_id? string
--- @return agent.Terminal[]
local function running(thread, item_id)
  local terminals = vim.tbl_filter(function(terminal)
    return not item_id or terminal.itemId == item_id
  end, thread:call('agent/terminal/list').terminals)
  if #terminals == 0 then
    task.fail(item_id and 'That command is not running.' or 'No command is running.')
  end
  return terminals
end

--- @async
--- @param item_id? string of the command; by default the user picks
function M.open(item_id)
  local thread = threads.current()
  local terminals = running(thread, item_id)
  local terminal = #terminals == 1 and terminals[1] or task.pick('Open', terminals, M.describe)
  local view = views[key(thread.id, terminal.terminalId)]
  if view then
    show(view)
  else
    attach(thread, terminal)
  end
  if vim.bo.buftype == 'terminal' then
    vim.cmd('startinsert')
  end
end

--- @async
--- @param job_id string of one of the current thread's jobs
function M.open_job(job_id)
  local terminal = vim.iter(running(threads.current())):find(function(terminal)
    return terminal.jobId == job_id
  end)
  M.open((terminal or task.fail('That job has ended.')).itemId)
end

--- @async
function M.kill()
  local thread = threads.current()
  local terminal = task.pick('Stop', running(thread), M.describe)
  thread:call('agent/terminal/kill', { terminalId = terminal.terminalId })
end

--- @param params { threadId: string, terminalId: integer, data: string }
function M.output(params)
  local view = views[key(params.threadId, params.terminalId)]
  if view then
    api.nvim_chan_send(view.channel, vim.base64.decode(params.data))
  end
end

--- @param params { threadId: string, terminalId: integer, exitCode?: integer }
function M.closed(params)
  local id = key(params.threadId, params.terminalId)
  local view = views[id]
  if view then
    views[id] = nil
    local ending = params.exitCode and 'exited ' .. params.exitCode or 'ended'
    api.nvim_chan_send(view.channel, ('\r\n[Process %s]'):format(ending))
    -- Neovim 0.12 can crash if the buffer is wiped from within Terminal mode.
    local wipe = [[<C-\><C-n><Cmd>bwipeout!<CR>]]
    vim.keymap.set({ 'n', 't' }, 'q', wipe, { buffer = view.buf })
    vim.keymap.set('t', '<CR>', wipe, { buffer = view.buf })
  end
end

--- @param thread? agent.Thread by default, those of every thread
function M.close_all(thread)
  for _, view in pairs(views) do
    if not thread or view.thread == thread then
      M.closed({ threadId = view.thread.id, terminalId = view.terminal.terminalId })
    end
  end
end

api.nvim_create_autocmd('WinResized', {
  group = ui.group,
  callback = function()
    vim.tbl_map(resize, views)
  end,
})

return M
