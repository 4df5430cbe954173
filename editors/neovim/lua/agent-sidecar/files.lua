-- Keeps buffers up to date with files that the agent changes, and shows remote files
-- in read-only buffers named agent://MACHINE/PATH.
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

--- @async
--- @param buf integer
--- @return agent.Error?
local function fetch(buf)
  local environment_id, path = M.remote(buf)
  local thread = require('agent-sidecar.threads').current()
  local file, err = thread:try('agent/file/read', { environmentId = environment_id, path = path })
  if file and api.nvim_buf_is_loaded(buf) then
    -- Only a command can be run with :lockmarks, without which quickfix entries would move.
    function M.fill()
      ui.write(buf, 0, -1, text.lines(file.text))
    end
    vim.cmd("lockmarks lua require('agent-sidecar.files').fill()")
    M.fill = nil
  end
  return err
end

--- @param buf integer
function M.read_remote(buf)
  local environment_id, path = M.remote(buf)
  if not environment_id then
    return ui.notify('A remote file is named agent://MACHINE/PATH', vim.log.levels.ERROR)
  end
  vim.bo[buf].buftype = 'nofile'
  vim.bo[buf].swapfile = false
  vim.bo[buf].modifiable = false
  -- Not 'filetype', which would start this machine's language servers on it.
  vim.bo[buf].syntax = vim.filetype.match({ filename = path }) or ''

  -- Whoever opened it, the quickfix list for one, moves to a line as soon as this returns.
  local err = task.block(5000, function()
    return fetch(buf)
  end)
  if err and err.message then
    ui.notify(err.message, vim.log.levels.WARN)
  end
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

  local file, err = thread:try('agent/file/read', params)
  if err then
    return ui.notify(err.message or 'The sidecar is not running.', vim.log.levels.WARN)
  end
  require('agent-sidecar.panel').leave()
  local buf = vim.fn.bufadd(M.buffer_name(file.environmentId, file.uri))
  vim.bo[buf].buflisted = true
  vim.cmd(('hide buffer +%d %d'):format(line, buf))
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
      task.run(fetch, buf)
    elseif environment_id == 'local' then
      reload_local(buf)
    end
  end
end

return M
