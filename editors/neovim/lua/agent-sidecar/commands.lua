-- The subcommands of :Agent. Completing their names loads none of the rest.
local M = {}

local completion_timeout_ms = 2000

--- @class agent.Invocation
--- @field words string[] after the subcommand
--- @field text string the same, as typed
--- @field range? { [1]: integer, [2]: integer }

--- @class agent.Subcommand
--- @field run async fun(call: agent.Invocation)
--- @field words? number how many it takes at most; none by default
--- @field range? boolean
--- @field complete? fun(lead: string): string[]

--- @param name string
--- @return table
local function load(name)
  return require('agent-sidecar.' .. name)
end

--- A subcommand that hands its words to one function.
--- @param module string
--- @param name string
--- @param words? integer
--- @param completions? string[]|fun(): string[]
--- @return agent.Subcommand
local function delegate(module, name, words, completions)
  return {
    run = function(call)
      load(module)[name](unpack(call.words))
    end,
    words = words,
    complete = completions and function()
      return type(completions) == 'function' and completions() or completions
    end,
  }
end

--- Completes with words that the sidecar supplies, starting it if need be.
--- @param name string of a function in the settings module
--- @return fun(): string[]
local function from_sidecar(name)
  return function()
    return load('task').block(completion_timeout_ms, load('settings')[name]) or {}
  end
end

--- A subcommand that is one request about the current thread.
--- @param method string
--- @return agent.Subcommand
local function request(method)
  return {
    run = function()
      load('threads').current():call(method)
    end,
  }
end

--- @param input agent.Input
local function attach(input)
  load('threads').current().prompt:attach(input)
  load('panel').focus_prompt()
end

--- @param lead string
--- @return string[]
local function complete_file(lead)
  return vim.tbl_map(function(name)
    return vim.fn.escape(name, ' \\')
  end, vim.fn.getcompletion(lead, 'file'))
end

--- @type table<string, agent.Subcommand>
M.subcommands = {
  toggle = delegate('panel', 'toggle'),
  ask = {
    words = math.huge,
    range = true,
    run = function(call)
      local selection = call.range and load('attachments').selection(unpack(call.range))
      if call.text ~= '' then
        load('panel').open()
        load('threads').current():send(call.text, { selection })
      elseif selection then
        attach(selection)
      else
        load('panel').focus_prompt()
      end
    end,
  },
  edit = {
    words = math.huge,
    range = true,
    run = function(call)
      load('edit').selection(call.range or { vim.fn.line('.'), vim.fn.line('.') }, call.text)
    end,
  },
  attach = {
    words = 1,
    run = function(call)
      attach(load('attachments').file(call.words[1] or ''))
    end,
    complete = complete_file,
  },
  diagnostics = {
    range = true,
    run = function(call)
      attach(load('attachments').diagnostics(unpack(call.range or { 1, math.huge })))
    end,
  },
  approval = delegate('approvals', 'focus'),
  stop = {
    run = function()
      local thread = load('threads').current()
      if thread:working() or #thread.queued > 0 then
        thread:call('agent/turn/interrupt')
      else
        load('ui').notify('No turn is running.')
      end
    end,
  },
  continue = request('agent/turn/continue'),
  retry = request('agent/turn/retry'),
  execute = request('agent/plan/execute'),
  compact = request('agent/thread/compact'),

  new = delegate('threads', 'new'),
  clear = delegate('threads', 'new'),
  resume = delegate('threads', 'resume', 1, { 'all', 'last' }),
  fork = delegate('threads', 'fork'),
  worktree = delegate('threads', 'worktree', 1, { 'new' }),
  back = delegate('threads', 'back'),
  delete = delegate('threads', 'delete'),
  rename = {
    words = math.huge,
    run = function(call)
      load('threads').rename(call.text)
    end,
  },

  model = delegate('settings', 'model', 2),
  login = delegate('sign_in', 'login', 1),
  logout = delegate('sign_in', 'logout', 1),
  effort = delegate('settings', 'effort', 1, from_sidecar('effort_words')),
  mode = delegate('settings', 'mode', 1, from_sidecar('mode_words')),
  schema = {
    words = 1,
    run = function(call)
      load('settings').schema(call.words[1])
    end,
    complete = complete_file,
  },
  ['add-dir'] = {
    words = 1,
    run = function(call)
      load('settings').add_dir(call.words[1])
    end,
    complete = complete_file,
  },
  permissions = {
    words = 3,
    run = function(call)
      load('settings').permissions(call.words)
    end,
    complete = from_sidecar('permission_words'),
  },
  env = {
    words = math.huge,
    run = function(call)
      load('settings').environments(call.words)
    end,
    complete = function()
      return vim.tbl_keys(load('status').environments)
    end,
  },

  review = delegate('review', 'command', 1, { 'all' }),
  diff = delegate('review', 'command', 1, { 'all' }),
  ['code-review'] = {
    words = math.huge,
    run = function(call)
      load('code_review').start(call.text)
    end,
    complete = function()
      return { 'base', 'commit', 'on' }
    end,
  },
  findings = delegate('code_review', 'list'),
  changes = delegate('review', 'quickfix', 1, { 'all' }),
  hunks = delegate('hunks', 'first'),
  keep = delegate('hunks', 'keep', 1, { 'file', 'all' }),
  revert = delegate('hunks', 'revert', 1, { 'file', 'all' }),
  undo = delegate('undo', 'undo'),
  redo = delegate('undo', 'redo'),
  rewind = delegate('undo', 'rewind'),
  terminal = delegate('terminal', 'open'),
  kill = delegate('terminal', 'kill'),
  machines = delegate('machines', 'open', 1, { 'add' }),
  open = {
    words = 1,
    run = function(call)
      load('remote').open(call.words[1])
    end,
    complete = function(lead)
      return load('remote').complete(lead)
    end,
  },
  forward = delegate('ports', 'forward', 1),
  ports = delegate('ports', 'stop'),

  context = delegate('reports', 'context'),
  mcp = {
    words = 1,
    run = function(call)
      load(call.words[1] and 'sign_in' or 'reports').mcp(call.words[1])
    end,
  },
  skills = delegate('reports', 'skills'),
  config = delegate(
    'reports',
    'config',
    1,
    { 'config.toml', 'environments.toml', 'projects.toml', 'AGENTS.md' }
  ),
  log = delegate('reports', 'log'),
  help = delegate('reports', 'help'),
  restart = delegate('threads', 'restart'),
}

--- @param name string
--- @param call agent.Invocation
--- @return string? problem that keeps a subcommand from running
function M.check(name, call)
  local subcommand = M.subcommands[name]
  return not subcommand and 'is not a command'
    or #call.words > (subcommand.words or 0) and 'has too many arguments'
    or call.range and not subcommand.range and 'takes no range'
    or nil
end

--- @param args table as nvim_create_user_command gives them
function M.run(args)
  local name = args.fargs[1] or (args.range > 0 and 'ask' or 'toggle')
  local call = {
    words = vim.list_slice(args.fargs, 2),
    text = vim.trim((args.args:gsub('^%s*%S+', ''))),
    range = args.range > 0 and { args.line1, args.line2 } or nil,
  }
  local problem = M.check(name, call)
  if problem then
    return load('ui').notify(
      (':Agent %s %s; see :help :Agent'):format(name, problem),
      vim.log.levels.ERROR
    )
  end
  load('task').run(M.subcommands[name].run, call)
end

--- @param lead string the word being completed
--- @param line string up to the cursor
--- @return string[]
function M.complete(lead, line)
  local name = line:match('%f[%a]Ag%a*%s+(%S+)%s')
  local complete = vim.tbl_get(M.subcommands, name or '', 'complete')
  local words = complete and complete(lead) or name and {} or vim.tbl_keys(M.subcommands)
  words = vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, words)
  table.sort(words)
  return words
end

return M
