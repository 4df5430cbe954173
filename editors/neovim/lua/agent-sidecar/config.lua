local M = {}

--- @alias agent.Keys table<string, string|string[]|false>

--- @class agent.Tool
--- @field description string
--- @field input_schema? table a JSON Schema
--- @field read_only? boolean
--- @field run fun(arguments: table, done: fun(text: string, failed?: boolean))

--- @class agent.Options
--- @field cmd string[] empty means the binary of this checkout, or else the one on $PATH
--- @field side 'left'|'right'
--- @field width number columns or, below 1, a share of the screen
--- @field prompt_height integer
--- @field preview_lines integer
--- @field approval_delay integer
--- @field context boolean
--- @field diagnostics boolean
--- @field inline boolean
--- @field stay_behind boolean
--- @field tools table<string, agent.Tool>
--- @field keys table<'chat'|'prompt'|'approval'|'review'|'hunks'|'folder'|'machines', agent.Keys>
M.defaults = {
  cmd = {},
  side = 'right',
  width = 0.4,
  prompt_height = 5,
  preview_lines = 4,
  approval_delay = 300,
  context = true,
  diagnostics = true,
  inline = true,
  stay_behind = true,
  tools = {},
  keys = {
    chat = {
      open = '<CR>',
      fold = { '<Tab>', 'za' },
      unfold_all = 'zR',
      fold_all = 'zM',
      next_turn = ']]',
      previous_turn = '[[',
      context = 'K',
      undo = 'U',
      redo = '<C-r>',
      retry = 'R',
      rewind = 'gR',
      apply = 'gp',
      yank = 'gy',
      fork = 'gF',
      back = '<BS>',
      prompt = { 'i', 'a' },
      approval = 'ga',
      stop = '<C-c>',
      close = 'q',
      help = 'g?',
    },
    prompt = {
      send = '<CR>',
      send_insert = '<C-s>',
      earlier = '<Up>',
      later = '<Down>',
      detach = 'gx',
      approval = 'ga',
      stop = '<C-c>',
      close = 'q',
      help = 'g?',
    },
    approval = {
      accept = 'y',
      accept_for_thread = 't',
      accept_always = '!',
      decline = 'n',
      decline_with_reason = 'r',
      cancel = 'x',
      skip_hunk = '-',
      diff = 'd',
      next = ']a',
      previous = '[a',
      leave = 'q',
      help = 'g?',
    },
    review = {
      keep = 'ck',
      revert = 'cr',
      keep_file = 'cK',
      revert_file = 'cR',
      next_file = ']f',
      previous_file = '[f',
      edit = '<CR>',
      close = 'q',
      help = 'g?',
    },
    hunks = {
      keep = 'ck',
      revert = 'cr',
      keep_file = 'cK',
      revert_file = 'cR',
      next = ']c',
      previous = '[c',
      next_file = ']f',
      previous_file = '[f',
    },
    folder = {
      open = '<CR>',
      up = '-',
      new_file = '%',
      help = 'g?',
    },
    machines = {
      open = '<CR>',
      add = 'a',
      remove = 'd',
      use = 'u',
      primary = 'p',
      folder = 'c',
      forward = 'f',
      close = 'q',
      help = 'g?',
    },
  },
}

--- @type agent.Options
M.options = M.defaults

--- @param given table
--- @param defaults table
--- @param prefix string
--- @return string? problem
local function check(given, defaults, prefix)
  for key, value in pairs(given) do
    local name, default = prefix .. key, defaults[key]
    if default == nil then
      return 'there is no option ' .. name
    elseif prefix:match('^keys%..+%.$') then
      if value ~= false and type(value) ~= 'string' and not vim.islist(value) then
        return name .. ' must be a key, a list of keys or false'
      end
    elseif type(value) ~= type(default) then
      return ('%s must be a %s, not a %s'):format(name, type(default), type(value))
    elseif name == 'side' and value ~= 'left' and value ~= 'right' then
      return 'side must be "left" or "right"'
    elseif type(value) == 'number' and value < 0 then
      return name .. ' must not be negative'
    elseif vim.startswith(name, 'keys') then
      local problem = check(value, default, name .. '.')
      if problem then
        return problem
      end
    end
  end
end

--- Replaces the options, or raises an error that names the wrong one.
--- @param given table
function M.set(given)
  local problem = check(given, M.defaults, '')
  for name, tool in pairs(not problem and given.tools or {}) do
    if type(tool) ~= 'table' or type(tool.description) ~= 'string' or not tool.run then
      problem = ('tools.%s needs a description and a run function'):format(name)
    end
  end
  if problem then
    error('agent-sidecar: ' .. problem, 0)
  end

  local options = vim.tbl_extend('force', M.defaults, given, { keys = {} })
  for scope, keys in pairs(M.defaults.keys) do
    options.keys[scope] = vim.tbl_extend('force', keys, vim.tbl_get(given, 'keys', scope) or {})
  end
  M.options = options
end

return M
