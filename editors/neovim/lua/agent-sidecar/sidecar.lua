-- The sidecar process. It is a bare RPC client, not a vim.lsp one, so that it
-- triggers nobody's LspAttach hooks and outlives :LspStop.
local config = require('agent-sidecar.config')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')

local M = {}

M.protocol = 1
local handshake_timeout_ms = 20000
local exit_timeout_ms = 5000
local logs_kept_seconds = 7 * 24 * 3600

--- @class agent.Process
--- @field rpc table
--- @field root string the project that it was started for
--- @field stays_behind boolean whether it was asked to go on with its turns after Neovim
--- @field version? string set once it is ready
--- @field config_dir string
--- @field choices agent.Choices
--- @field log_offset integer where its part of the log begins
--- @field waiting table<function, true> callbacks of unanswered requests
--- @field on_ready function[]
--- @field on_exit function[]

--- @type agent.Process?
local process

--- Why the sidecar is not running, unless it was never started or was asked to stop.
--- @type string?
M.failure = nil

--- @return string[]
function M.command()
  if #config.options.cmd > 0 then
    return config.options.cmd
  end
  local this_file = debug.getinfo(1, 'S').source:sub(2)
  local built = vim.fn.fnamemodify(this_file, ':p:h:h:h:h:h') .. '/bin/agent-sidecar'
  return { vim.fn.executable(built) == 1 and built or 'agent-sidecar', 'serve' }
end

--- @return string path of the file that takes the sidecar's standard error
function M.log_path()
  return ('%s/agent-sidecar/logs/%d.log'):format(vim.fn.stdpath('state'), vim.fn.getpid())
end

--- @return integer size
local function prepare_log()
  local folder = vim.fs.dirname(M.log_path())
  vim.fn.mkdir(folder, 'p', '0700')
  for name in vim.fs.dir(folder) do
    if vim.fn.getftime(folder .. '/' .. name) < os.time() - logs_kept_seconds then
      os.remove(folder .. '/' .. name)
    end
  end
  return math.max(vim.fn.getfsize(M.log_path()), 0)
end

--- @param offset integer
--- @return string[] lines that best say why a process ended
local function last_words(offset)
  local file = io.open(M.log_path())
  if not file then
    return {}
  end
  file:seek('set', math.max(offset, file:seek('end') - 256 * 1024))
  local log = '\n' .. file:read('*a')
  file:close()
  local lines = vim.tbl_filter(function(line)
    return (line:match('^time=%S+ level=(%u+)') or 'ERROR') == 'ERROR'
  end, text.lines(log:match('\n(panic: [^\n]*)') or vim.trim(log)))
  return vim.list_slice(lines, math.max(#lines - 4, 1))
end

--- Forgets a process and fails all that waits for it.
--- @param ended agent.Process
--- @param failure? string
local function retire(ended, failure)
  if process ~= ended then
    return
  end
  process, M.failure = nil, failure
  require('agent-sidecar.routes').stopped(failure)
  -- No message: the failure has just been reported once.
  local err = {}
  for callback in pairs(ended.waiting) do
    callback(nil, err)
  end
  for _, callback in ipairs(ended.on_ready) do
    callback(err)
  end
end

--- @param started agent.Process
local function initialize(started)
  local function give_up(reason)
    retire(started, reason)
    started.rpc.terminate()
  end
  local program = M.command()[1]
  vim.defer_fn(function()
    if process == started and not started.version then
      give_up(program .. ' does not answer. Check the cmd option, then run :Agent restart.')
    end
  end, handshake_timeout_ms)

  started.rpc.request('initialize', {
    processId = vim.fn.getpid(),
    clientInfo = { name = 'Neovim', version = tostring(vim.version()) },
    workspaceFolders = { { uri = vim.uri_from_fname(started.root), name = started.root } },
    capabilities = {
      general = { positionEncodings = { 'utf-8' } },
      workspace = { applyEdit = true, workspaceEdit = { documentChanges = true } },
    },
    initializationOptions = {
      diagnostics = config.options.diagnostics,
      questions = true,
      share = true,
      stayBehind = started.stays_behind,
    },
  }, function(err, result)
    if process ~= started then
      return
    end
    local spoken = not err and vim.tbl_get(result, 'capabilities', 'experimental', 'agentProtocol')
    if spoken ~= M.protocol then
      local format = '%s speaks %s, and this plugin needs agent protocol %d. '
        .. 'Install both from one release, then run :Agent restart.'
      local speaks = spoken and 'agent protocol ' .. tostring(spoken) or 'no agent protocol'
      return give_up(format:format(program, speaks, M.protocol))
    end
    started.choices = result.capabilities.experimental.choices
    if not started.choices then
      return give_up(program .. ' is older than this plugin. Update it, then run :Agent restart.')
    end
    started.version = result.serverInfo.version
    started.config_dir = text.path(result.capabilities.experimental.configDir)
    started.rpc.notify('initialized', vim.empty_dict())
    require('agent-sidecar.routes').started()
    while #started.on_ready > 0 do
      table.remove(started.on_ready, 1)()
    end
  end)
end

--- @return agent.Process?
local function spawn()
  local routes = require('agent-sidecar.routes')
  local command = M.command()
  if vim.fn.executable(command[1]) == 0 then
    M.failure = command[1]
      .. ' was not found. Build it with `make build` in its repository, put it on $PATH '
      .. 'or name it in the cmd option, then run :Agent restart.'
    routes.stopped(M.failure)
    return nil
  end

  local root = require('agent-sidecar.project').root()
  local spawned = { root = root, waiting = {}, on_ready = {}, on_exit = {} }
  spawned.log_offset, spawned.stays_behind = prepare_log(), config.options.stay_behind
  -- vim.lsp.rpc would bury standard error in the log that all language servers share.
  local logged = vim.list_extend({ '/bin/sh', '-c', 'exec "$@" 2>>"$0"', M.log_path() }, command)
  spawned.rpc = vim.lsp.rpc.start(logged, {
    notification = function(method, params)
      if process == spawned and routes.notifications[method] then
        routes.notifications[method](params)
      end
    end,
    server_request = function(method, params)
      if process == spawned and routes.requests[method] then
        return routes.requests[method](params)
      end
      return nil, vim.lsp.rpc.rpc_response_error(vim.lsp.protocol.ErrorCodes.MethodNotFound)
    end,
    on_error = function(_, err)
      require('agent-sidecar.ui').notify('Agent: ' .. vim.inspect(err), vim.log.levels.ERROR)
    end,
    on_exit = vim.schedule_wrap(function(code, signal)
      local lines = last_words(spawned.log_offset)
      local how = signal ~= 0 and 'signal ' .. signal or 'exit status ' .. code
      table.insert(lines, 1, ('The sidecar stopped (%s).'):format(how))
      lines[#lines + 1] = ':Agent restart resumes the thread; :Agent log shows more.'
      retire(spawned, table.concat(lines, '\n'))
      for _, callback in ipairs(spawned.on_exit) do
        callback()
      end
    end),
  }, { cwd = spawned.root, detached = true }) -- out of reach of the terminal's hang-up

  M.failure = nil
  initialize(spawned)
  return spawned
end

--- @return agent.Process? running the sidecar, if it is ready
function M.running()
  return process and process.version and process or nil
end

--- Returns the sidecar once it is ready, starting it if need be.
--- @async
--- @return agent.Process?
--- @return agent.Error? err
local function ready()
  process = process or spawn()
  local started = process
  if not started then
    return nil, {}
  end
  local err = not started.version
    and task.await(function(done)
      table.insert(started.on_ready, done)
    end)
  if err then
    return nil, err
  end
  return started
end

--- @async
--- @return agent.Choices
function M.choices()
  local started, err = ready()
  return started and started.choices or error(err)
end

--- Sends a request, starting the sidecar if need be.
--- @async
--- @param method string
--- @param params? table
--- @return any result
--- @return agent.Error? err
function M.try(method, params)
  local asked, err = ready()
  if not asked then
    return nil, err
  end
  return task.await(function(done)
    asked.waiting[done] = true
    asked.rpc.request(method, params or vim.empty_dict(), function(refusal, result)
      asked.waiting[done] = nil
      done(result, refusal)
    end)
  end)
end

--- Like try, but a refusal ends the task and is shown to the user.
--- @async
--- @param method string
--- @param params? table
--- @return any result
function M.call(method, params)
  local result, err = M.try(method, params)
  return err and error(err) or result
end

--- Sends a notification, if the sidecar is ready.
--- @param method string
--- @param params table
function M.notify(method, params)
  if process and process.version then
    process.rpc.notify(method, params)
  end
end

--- Ends the sidecar and waits until it has let go of its threads, unless it stays behind for
--- another client. Quitting Neovim needs none of this: the end of its input says the same.
--- @async
--- @param thread_ids string[] to close first, so that it does not stay behind for those
function M.stop(thread_ids)
  local stopping = process
  if not stopping then
    return
  end
  retire(stopping)
  task.await(function(done)
    local stays, unanswered = false, #thread_ids + 1
    local function shut_down()
      unanswered = unanswered - 1
      if unanswered == 0 then
        stopping.rpc.request('shutdown', nil, function(_, farewell)
          stopping.rpc.notify('exit')
          stays = type(farewell) == 'table' and farewell.staysBehind
          if stays then
            done()
          end
        end)
      end
    end
    table.insert(stopping.on_exit, done)
    for _, id in ipairs(thread_ids) do
      stopping.rpc.request('agent/thread/close', { threadId = id }, shut_down)
    end
    shut_down()
    vim.defer_fn(function()
      if not stays and not stopping.rpc.is_closing() then
        stopping.rpc.terminate()
      end
      done()
    end, exit_timeout_ms)
  end)
end

return M
