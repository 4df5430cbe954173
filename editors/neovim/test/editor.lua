-- A real Neovim on a terminal of its own, which tests type into and look at.
local Editor = {}
Editor.__index = Editor

local timeout_ms = tonumber(vim.env.TEST_TIMEOUT_MS) or 30000
local plugin = vim.fn.fnamemodify(debug.getinfo(1, 'S').source:sub(2), ':p:h:h')

--- Polls until the condition gives a value, and returns it.
function Editor.wait(what, condition)
  local deadline = vim.uv.hrtime() + timeout_ms * 1e6
  while vim.uv.hrtime() < deadline do
    local value = condition()
    if value then
      return value
    end
    vim.wait(10)
  end
  error('timed out waiting for ' .. what, 0)
end

function Editor.await_end(pid)
  Editor.wait('the sidecar to end', function()
    return not vim.uv.kill(pid, 0)
      or not vim.system({ 'ps', '-o', 'stat=', '-p', tostring(pid) }):wait().stdout:find('^[^Z]')
  end)
end

local started = 0

--- `given` may have further `arguments`, `env`, a `size` of { columns, lines }, and `bare` to leave the plugin out.
function Editor.start(harness, folder, given)
  given = given or {}
  started = started + 1
  local self = setmetatable({ buf = vim.api.nvim_create_buf(false, true) }, Editor)
  local socket = ('%s/%d.sock'):format(folder, started)
  local options = {
    term = true,
    cwd = harness.info.workspace,
    env = vim.tbl_extend('force', harness.info.env, {
      XDG_STATE_HOME = folder .. '/state',
      OPENAI_API_KEY = '',
      ANTHROPIC_API_KEY = '',
      DBUS_SESSION_BUS_ADDRESS = 'disabled:', -- no notification reaches the desktop
    }, given.env or {}),
    on_exit = function()
      self.exited = true
    end,
  }
  local setup = given.bare and '' or 'set rtp^=' .. vim.fn.fnameescape(plugin)
  local command = { vim.v.progpath, '--clean', '-n', '--listen', socket, '--cmd', setup }
  vim.list_extend(command, given.arguments or {})
  local size = given.size or { 180, 50 }
  -- A terminal takes the size of its window, and a script's own window cannot be resized.
  local window = { relative = 'editor', row = 0, col = 0, width = size[1], height = size[2] }
  vim.o.columns, vim.o.lines = 200, 60
  vim.api.nvim_open_win(self.buf, true, window)
  self.job = (vim.fn.has('nvim-0.11') == 1 and vim.fn.jobstart or vim.fn.termopen)(command, options)
  self.channel = Editor.wait('Neovim to listen', function()
    local ok, channel = pcall(vim.fn.sockconnect, 'pipe', socket, { rpc = true })
    return ok and channel
  end)
  -- The job is only its terminal UI, without which a Neovim at a prompt lives on.
  local ok, pid = pcall(self.eval, self, 'getpid()')
  self.pid = ok and pid or error(pid .. '\n' .. self:screen())
  self:until_('Neovim to start', function()
    return vim.v.vim_did_enter == 1
  end)
  return self
end

--- Resizes its terminal, as dragging the window's edge does.
function Editor:resize(columns, lines)
  vim.api.nvim_win_set_config(vim.fn.bufwinid(self.buf), { width = columns, height = lines })
  vim.fn.jobresize(self.job, columns, lines)
  self:until_('the new size', function(wanted)
    return vim.o.columns == wanted
  end, columns)
end

function Editor:screen()
  return table.concat(vim.api.nvim_buf_get_lines(self.buf, 0, -1, true), '\n')
end

function Editor:mode()
  return vim.rpcrequest(self.channel, 'nvim_get_mode').mode
end

--- Runs a function, which has no upvalues, in the editor.
function Editor:lua(body, ...)
  Editor.wait('Neovim to stop waiting for a key', function()
    return not vim.rpcrequest(self.channel, 'nvim_get_mode').blocking
  end)
  local code = 'return loadstring((...))(select(2, ...))'
  -- A prompt that opens just now would hold the request up for ever.
  local watchdog = assert(vim.uv.new_timer())
  watchdog:start(timeout_ms, 0, function()
    vim.uv.kill(self.pid, 'sigkill')
  end)
  local ok, result = pcall(vim.rpcrequest, self.channel, 'nvim_exec_lua', code, { string.dump(body), ... })
  watchdog:close()
  assert(ok, result)
  if result ~= vim.NIL then
    return result
  end
end

function Editor:eval(expression)
  return self:lua(function(code)
    return vim.fn.eval(code)
  end, expression)
end

--- Waits until a function gives a value in the editor.
function Editor:until_(what, body, argument)
  return Editor.wait(what, function()
    return self:lua(body, argument)
  end)
end

function Editor:setup(options)
  self:lua(function(given)
    require('agent-sidecar').setup(given)
  end, options)
end

function Editor:type(keys)
  vim.rpcrequest(self.channel, 'nvim_input', keys)
end

--- Types a command line, from any mode.
function Editor:command(line)
  self:type('<C-\\><C-n>:' .. line:gsub('<', '<lt>') .. '<CR>')
end

--- The text of the plugin's window of a filetype, or nil if this tab page has none.
function Editor:window(filetype)
  return self:lua(function(wanted)
    for _, buf in ipairs(vim.fn.tabpagebuflist()) do
      if vim.bo[buf].filetype == 'agent' .. wanted then
        return table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), '\n')
      end
    end
  end, filetype)
end

--- Waits until one of the plugin's windows holds some text, and returns all that it holds.
function Editor:shows(filetype, text)
  return Editor.wait(('%q in the %s'):format(text, filetype), function()
    local shown = self:window(filetype)
    return shown and shown:find(text, 1, true) and shown
  end)
end

function Editor:sees(text)
  Editor.wait(('%q on the screen'):format(text), function()
    return self:screen():find(text, 1, true)
  end)
end

function Editor:sees_no(text)
  Editor.wait(('%q to leave the screen'):format(text), function()
    return not self:screen():find(text, 1, true)
  end)
end

--- Picks from Neovim's own vim.ui.select.
function Editor:pick(text)
  local number = Editor.wait(('%q in a list'):format(text), function()
    local list = self:screen():match('.*(\n1: .*)cancels%):%s*$') or ''
    return list:match('\n(%d+): [^\n]*' .. vim.pesc(text))
  end)
  self:type(number)
  Editor.wait('the number to be typed', function()
    return self:screen():find('cancels%): %d+%s*$')
  end)
  self:type('<CR>')
end

function Editor:status()
  return self:lua(function()
    return require('agent-sidecar').status()
  end)
end

function Editor:statusline()
  return self:eval([[v:lua.require'agent-sidecar'.statusline()]])
end

function Editor:becomes(state)
  Editor.wait('the state ' .. state, function()
    return (self:status() or {}).state == state
  end)
end

--- Waits until the chat shows the end of this many turns, and returns its text.
function Editor:turns(count)
  return Editor.wait(count .. ' finished turns', function()
    local chat = self:window('chat') or ''
    return select(2, chat:gsub('\n── ', '')) == count and self:status().state ~= 'working' and chat
  end)
end

--- Waits until the sidecar has answered every request so far.
function Editor:settles()
  self:until_('the sidecar to answer', function()
    return not next(require('agent-sidecar.sidecar').running().waiting)
  end)
end

function Editor:reaches_devbox()
  Editor.wait('devbox to be ready', function()
    return vim.tbl_get(self:status() or {}, 'environments', 2, 'status') == 'ready'
  end)
end

--- Puts the cursor on some text in one of the plugin's windows.
function Editor:point_at(filetype, text)
  self:shows(filetype, text)
  self:type('<C-\\><C-n>')
  self:until_('the cursor to reach ' .. text, function(target)
    if vim.fn.mode() ~= 'n' then
      return false
    end
    for _, win in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
      if vim.bo[vim.api.nvim_win_get_buf(win)].filetype == 'agent' .. target[1] then
        vim.api.nvim_set_current_win(win)
        vim.cmd('1')
        return vim.fn.search('\\V' .. target[2], 'c') > 0
      end
    end
  end, { filetype, text })
end

--- Goes to the approval and presses a key, once its keys work.
function Editor:answer(keys)
  self:becomes('approval')
  self:command('Agent approval')
  self:until_('the approval to take keys', function()
    return vim.wo.winbar:find('choose') ~= nil
  end)
  self:type(keys)
end

--- Waits until the buffer of a file has exactly this text.
function Editor:buffer_is(name, text)
  self:until_(('%s to hold %q'):format(name, text), function(expected)
    return table.concat(vim.fn.getbufline(expected[1], 1, '$'), '\n') == expected[2]
  end, { name, text })
end

function Editor:sidecar_pid()
  return self:lua(function()
    return vim.api.nvim_get_proc_children(vim.fn.getpid())[1]
  end)
end

--- Quits, and waits until the sidecar has followed and so let go of its threads.
function Editor:leave()
  local pid = assert(self:sidecar_pid())
  self:quit()
  Editor.await_end(pid)
end

function Editor:quit()
  if not self.exited then
    pcall(self.type, self, '<C-\\><C-n>:qall!<CR><Esc>') -- the last key cuts a notice short
    if vim.fn.jobwait({ self.job }, timeout_ms)[1] == -1 then
      vim.uv.kill(self.pid, 'sigkill')
    end
    vim.fn.jobstop(self.job)
  end
  vim.cmd('silent! fclose!')
end

return Editor
