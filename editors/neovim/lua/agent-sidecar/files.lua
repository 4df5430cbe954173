-- Which file a buffer has, on which machine, and keeping buffers up to date with the agent's changes.
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @param environment_id string
--- @param uri string
--- @return string
function M.buffer_name(environment_id, uri)
  return (environment_id == 'local' and '' or 'agent://' .. environment_id) .. text.path(uri)
end

--- @param buf integer
--- @return string? environment_id nil if it is not a remote file's buffer
--- @return string path
function M.remote(buf)
  return api.nvim_buf_get_name(buf):match('^agent://([^/]+)(/.*)$')
end

--- @param buf integer
--- @return agent.FileRef? file nil if no file is behind the buffer
function M.of(buf)
  local environment_id, path = M.remote(buf)
  if environment_id and vim.bo[buf].buftype == 'acwrite' then
    return { environmentId = environment_id, uri = vim.uri_from_fname(path) }
  elseif vim.bo[buf].buftype == '' and vim.startswith(api.nvim_buf_get_name(buf), '/') then
    return { environmentId = 'local', uri = vim.uri_from_bufnr(buf) }
  end
end

--- Shows a file or folder in a code window.
--- @param file agent.FileRef
--- @param line? integer
--- @return integer buf
function M.show(file, line)
  require('agent-sidecar.panel').leave()
  local buf = vim.fn.bufadd(M.buffer_name(file.environmentId, file.uri))
  vim.bo[buf].buflisted = true
  vim.b[buf].agent_exact = true -- its name is not to be tried below the workdir
  local win = api.nvim_get_current_buf() ~= buf and vim.fn.bufwinid(buf) or -1
  if win ~= -1 then
    api.nvim_set_current_win(win)
  end
  vim.cmd("normal! m'")
  vim.cmd('hide buffer ' .. buf)
  if line then
    vim.fn.cursor(math.max(line, 1), 1)
    vim.cmd('normal! ^zv')
  end
  return buf
end

--- Opens a file as the model names it: PATH:LINE on the primary machine, or MACHINE:PATH:LINE.
--- @async
--- @param thread agent.Thread
--- @param name string
function M.open(thread, name)
  local params = { path = name }
  for _, selection in ipairs(thread:settings().environments) do
    local id = selection.environmentId
    if vim.startswith(name, id .. ':') then
      params = { environmentId = id, path = name:sub(#id + 2) }
    end
  end
  local line = params.path:match(':(%d+)') or 1
  params.path = params.path:gsub(':%d.*', '')

  local found, err = thread:try('agent/file/locate', params)
  if err then
    return ui.notify(err.message or 'The sidecar is not running.', vim.log.levels.WARN)
  end
  local file = #found.files == 1 and found.files[1]
    or task.pick('Open', found.files, function(match)
      return match.mention
    end)
  M.show(file, tonumber(line))
end

--- @param buf integer
local function reload_local(buf)
  local name = api.nvim_buf_get_name(buf)
  if vim.bo[buf].modified or vim.bo[buf].buftype ~= '' or vim.fn.filereadable(name) == 0 then
    return
  end
  api.nvim_buf_call(buf, function()
    -- An empty buffer may have been opened before its file existed; :checktime would ask.
    if api.nvim_buf_get_offset(buf, api.nvim_buf_line_count(buf)) <= 1 then
      return vim.fn.getfsize(name) > 1 and vim.cmd('silent edit') or nil
    end
    local own = vim.bo.autoread
    vim.bo.autoread = true
    vim.cmd('silent checktime ' .. buf)
    vim.cmd(own == nil and 'set autoread<' or 'let &l:autoread = ' .. (own and 1 or 0))
  end)
end

--- Reloads every clean buffer of a machine whose file has changed. Going by the buffers, not by
--- the names of changed files, also covers links and the work of commands.
--- @param environment_id string
function M.reload(environment_id)
  for _, buf in ipairs(vim.tbl_filter(api.nvim_buf_is_loaded, api.nvim_list_bufs())) do
    if M.remote(buf) == environment_id then
      task.run(require('agent-sidecar.remote').refresh, buf)
    elseif environment_id == 'local' then
      reload_local(buf)
    end
  end
end

return M
