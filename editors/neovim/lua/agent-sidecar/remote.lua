-- Files and folders of other machines, as buffers named agent://MACHINE/PATH.
local files = require('agent-sidecar.files')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

-- Neovim waits this long, or until CTRL-C. A later answer still counts.
local read_ms, write_ms, completion_ms = 5000, 30000, 2000

--- What each buffer was last filled with or wrote. One that has none is still waiting for its file.
--- @type table<integer, { name: string, version?: string }>
local seen = {}

--- @param name string of a buffer
--- @return { environmentId: string, path: string }? params
local function locate(name)
  local id, path = name:match('^agent://([^/]+)(.*)$')
  if id then
    -- Nothing, /./PATH and /~/PATH start in the workdir or the home folder.
    local relative = path == '' and '.' or (path .. '/'):match('^/([.~]/.*)')
    return { environmentId = id, path = relative or path }
  end
end

--- Reads agent://devbox/src/a.go as /src/a.go if that exists, and else as the workdir's src/a.go.
--- A new file is the workdir's too, unless only the root has a folder for it.
--- @async
--- @param thread agent.Thread
--- @param params { environmentId: string, path: string }
--- @return { environmentId: string, path: string } params
local function resolve(thread, params)
  local function missing(path)
    local found =
      thread:try('agent/file/stat', { environmentId = params.environmentId, path = path })
    return found ~= nil and found.kind == 'missing'
  end
  local top = params.path:match('^/[^/]+')
  if top and missing(params.path) then
    if missing(top) or not missing('.' .. vim.fs.dirname(params.path)) then
      return { environmentId = params.environmentId, path = '.' .. params.path }
    end
  end
  return params
end

--- Runs a command on a local file that stands for the remote one, so that Neovim
--- works out encodings and line ends as it does for any other.
--- @param buf integer
--- @param command string
--- @param bytes string what the file holds before
--- @return string bytes what it holds after
local function through_file(buf, command, bytes)
  local path = vim.fn.tempname()
  local file = assert(io.open(path, 'wb'))
  file:write(bytes)
  file:close()
  local ok, failure = pcall(api.nvim_buf_call, buf, function()
    vim.cmd(('silent noautocmd keepalt keepjumps %s %s'):format(command, vim.fn.fnameescape(path)))
  end)
  file = assert(io.open(path, 'rb'))
  bytes = file:read('*a')
  file:close()
  os.remove(path)
  return ok and bytes or task.fail('%s', failure)
end

--- Replaces only the lines that differ, so that marks and the cursor stay.
--- @param buf integer
--- @param lines string[]
local function replace_lines(buf, lines)
  local old = api.nvim_buf_get_lines(buf, 0, -1, true)
  local first, old_last, new_last = text.difference(old, lines)
  if #old == 1 then -- an empty buffer seems to have a line, which it would not write
    first, old_last, new_last = 1, 1, #lines
  end
  if first <= math.max(old_last, new_last) then
    -- Only a command can be run with :lockmarks, without which quickfix entries would move.
    function M.fill()
      api.nvim_buf_set_lines(buf, first - 1, old_last, true, vim.list_slice(lines, first, new_last))
    end
    vim.cmd("lockmarks lua require('agent-sidecar.remote').fill()")
    M.fill = nil
  end
end

--- @param buf integer
--- @param file agent.FileInfo
local function show_file(buf, file)
  local bytes, decoder = vim.base64.decode(file.data or ''), api.nvim_create_buf(false, true)
  through_file(decoder, 'read ++edit', bytes)
  local options, undo_levels = vim.bo[buf], vim.bo[buf].undolevels
  options.modifiable, options.fixendofline = true, false
  options.undolevels = seen[buf] and undo_levels or -1 -- the first filling is no change to undo
  replace_lines(buf, api.nvim_buf_get_lines(decoder, 1, -1, true))
  options.undolevels = undo_levels
  for _, name in ipairs({ 'fileencoding', 'fileformat', 'bomb', 'endofline', 'readonly' }) do
    options[name] = vim.bo[decoder][name]
  end
  api.nvim_buf_delete(decoder, { force = true })
  options.modified = false
end

--- Gives a buffer that was opened by a relative path its absolute name, which is the only one
--- that means the same in every project. If a buffer has that name, it takes this one's place.
--- @param buf integer
--- @param name string
--- @return boolean renamed
local function rename(buf, name)
  local relative = api.nvim_buf_get_name(buf)
  if relative == name then
    return true
  elseif vim.fn.bufexists(name) == 0 then
    api.nvim_buf_set_name(buf, name)
    vim.cmd('silent! bwipeout ' .. vim.fn.bufadd(relative))
    return true
  end
  vim.schedule(function()
    for _, win in ipairs(vim.fn.win_findbuf(buf)) do
      api.nvim_win_set_buf(win, vim.fn.bufadd(name))
      vim.bo[vim.fn.bufadd(name)].buflisted = true
    end
    pcall(api.nvim_buf_delete, buf, { force = true })
  end)
  return false
end

--- @async
--- @param buf integer
--- @return agent.Error?
local function fetch(buf)
  local thread, params = threads.current(), assert(locate(api.nvim_buf_get_name(buf)))
  local before = seen[buf]
  local file, err = thread:try('agent/file/load', params)
  if file and file.kind == 'missing' and not vim.b[buf].agent_exact then
    file, err = thread:try('agent/file/load', resolve(thread, params))
  end
  if file and file.kind == 'directory' then
    file, err =
      thread:try('agent/file/list', { environmentId = file.environmentId, path = file.uri })
  end
  if err or not api.nvim_buf_is_loaded(buf) or seen[buf] ~= before then
    return err
  elseif file.kind == 'special' then
    return { message = params.path .. ' is neither a file nor a folder.' }
  end
  local name = 'agent://' .. file.environmentId .. text.path(file.uri)
  if before and (vim.bo[buf].modified or not file.entries and file.version == before.version) then
    return
  elseif before and file.kind == 'missing' then
    return -- as with a local file that is deleted, its text stays
  elseif not rename(buf, name) then
    return
  elseif file.entries then
    require('agent-sidecar.folder').show(buf, file)
  else
    show_file(buf, file)
  end
  seen[buf], vim.b[buf].agent_exact = { name = name, version = file.version }, true
  require('agent-sidecar.hunks').expect(buf)
  if not before and not file.entries then -- last, since it runs the user's plugins
    vim.bo[buf].filetype = vim.filetype.match({ buf = buf, filename = text.path(file.uri) }) or ''
  end
end

--- Reads a clean buffer's file or folder again.
--- @async
--- @param buf integer
function M.refresh(buf)
  if seen[buf] and not vim.bo[buf].modified then
    fetch(buf)
  end
end

--- @param buf integer
function M.read(buf)
  if not locate(api.nvim_buf_get_name(buf)) then
    return ui.notify('A remote file is named agent://MACHINE/PATH', vim.log.levels.ERROR)
  end
  seen[buf] = nil
  vim.bo[buf].buftype = 'acwrite' -- which also keeps this machine's language servers off it
  vim.bo[buf].swapfile, vim.bo[buf].undofile, vim.bo[buf].modifiable = false, false, false
  -- Whoever opened it, the quickfix list for one, moves to a line as soon as this returns.
  task.block(read_ms, function()
    local err = fetch(buf)
    if err and err.message then
      ui.notify(err.message, vim.log.levels.WARN)
    end
  end)
end

--- @async
--- @param buf integer
--- @param name string
--- @param forced boolean
local function save(buf, name, forced)
  local thread, own = threads.current(), name == api.nvim_buf_get_name(buf)
  local params = locate(name) or task.fail('A remote file is named agent://MACHINE/PATH')
  if files.remote(buf) and not seen[buf] and not vim.bo[buf].modifiable then
    task.fail('Not written, because it has not been read; :edit tries again.')
  end
  local tick, bytes = vim.b[buf].changedtick, through_file(buf, 'write!', '')
  local version
  if seen[buf] and seen[buf].name == name then
    version = seen[buf].version
  else
    params = resolve(thread, params)
  end
  if forced then
    version = thread:call('agent/file/load', params).version
  end
  params = vim.tbl_extend('error', params, { data = vim.base64.encode(bytes), version = version })
  local written, err = thread:try('agent/file/write', params)
  if err and vim.tbl_get(err, 'data', 'kind') == 'conflict' then
    local problem = version and 'it has changed there. :e! reads it again, and' or 'it exists;'
    task.fail('Not written: %s :w! overwrites it.', problem)
  elseif err then
    task.fail('Not written: %s', err.message or 'the sidecar is not running')
  end
  if own and api.nvim_buf_is_loaded(buf) then
    vim.bo[buf].modified = vim.b[buf].changedtick ~= tick
    local absolute = 'agent://' .. written.environmentId .. text.path(written.uri)
    if vim.fn.bufexists(absolute) == 0 then -- as after :saveas
      rename(buf, absolute)
    end
    seen[buf] = { name = absolute, version = written.version }
  end
  ui.notify(('%s:%s %dB written'):format(written.environmentId, written.path, #bytes))
end

--- A buffer that could not be written stays modified, which also keeps :wq from closing it.
--- @param buf integer
--- @param name string to write to
function M.write(buf, name)
  local forced = vim.v.cmdbang == 1
  api.nvim_exec_autocmds('BufWritePre', { buffer = buf, modeline = false })
  local done = task.block(write_ms, function()
    local ok, failure = pcall(save, buf, name, forced)
    if not ok then
      local message = type(failure) == 'table' and failure.message or tostring(failure)
      ui.notify(message, vim.log.levels.ERROR)
    elseif api.nvim_buf_is_loaded(buf) then
      api.nvim_exec_autocmds('BufWritePost', { buffer = buf, modeline = false })
    end
    return true
  end)
  if not done then
    ui.notify('Not written yet: its machine has not answered.', vim.log.levels.WARN)
  end
end

--- @param target string as MACHINE:PATH, MACHINE or PATH
--- @return { environmentId?: string, path: string } params
local function parse(target)
  local id, path = target:match('^([%w_-]+):(.*)$')
  if not id and require('agent-sidecar.status').environments[target] then
    id, path = target, ''
  end
  return { environmentId = id, path = path or target }
end

--- @async
--- @param target? string MACHINE:PATH from the workdir there; by default the primary's workdir
function M.open(target)
  local thread = threads.current()
  thread:settings() -- by when the machines are known
  files.show(thread:call('agent/file/stat', parse(target or '')))
end

--- @param lead string
--- @return string[]
function M.complete(lead)
  return task.block(completion_ms, function()
    local thread, names = threads.current(), {}
    local folder = lead:match('^([%w_-]+:.*/)') or lead:match('^[%w_-]+:')
    if not folder then
      for _, machine in ipairs((thread:try('agent/machine/list') or {}).machines or {}) do
        names[#names + 1] = machine.id .. ':'
      end
      return names
    end
    local listing = thread:try('agent/file/list', parse((folder:gsub('\\(.)', '%1'))))
    for _, entry in ipairs(listing and listing.entries or {}) do
      local slash = entry.kind == 'directory' and '/' or ''
      names[#names + 1] = folder .. vim.fn.escape(entry.name, ' \\') .. slash
    end
    return names
  end) or {}
end

api.nvim_create_autocmd('BufUnload', {
  group = ui.group,
  pattern = 'agent://*',
  callback = function(event)
    seen[event.buf] = nil
  end,
})

return M
