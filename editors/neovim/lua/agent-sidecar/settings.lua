-- The commands that change a thread's settings. Each takes its value as words, or offers a list.
-- The sidecar checks the values.
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- @alias agent.Choice { label: string, update: table, confirm?: string }

--- @async
--- @param thread agent.Thread
--- @param update table
local function apply(thread, update)
  local state = thread:update(update)
  if #state.pending > 0 and not thread.transcript:visible() then
    ui.notify('That applies from the next turn, or after :Agent continue.')
  end
end

--- Offers choices, marking those that the settings already match.
--- @async
--- @param prompt string
--- @param settings agent.Settings
--- @param choices agent.Choice[]
--- @return table update
local function choose(prompt, settings, choices)
  local chosen = task.pick(prompt, choices, function(choice)
    local current = vim.iter(pairs(choice.update)):all(function(name, value)
      return vim.deep_equal(settings[name] or '', value)
    end)
    return choice.label .. (current and '  (current)' or '')
  end)
  if chosen.confirm then
    task.confirm(chosen.confirm, chosen.label)
  end
  return chosen.update
end

--- @async
--- @param name? string
--- @param provider_id? string
function M.model(name, provider_id)
  local thread = threads.current()
  if name then
    return apply(thread, { model = name, provider = provider_id })
  end
  local settings, choices, unavailable = thread:settings(), {}, {}
  for _, provider in ipairs(sidecar.call('agent/model/list').providers) do
    for _, model in ipairs(provider.models) do
      choices[#choices + 1] = {
        label = ('%s  %s, %s context'):format(
          model.name,
          provider.id,
          text.tokens(model.contextWindow)
        ),
        update = { model = model.name, provider = provider.id },
      }
    end
    if provider.error then
      unavailable[#unavailable + 1] = { label = provider.id .. ': ' .. provider.error }
    end
  end
  local choice = task.pick('Model', vim.list_extend(choices, unavailable), function(choice)
    local current = { model = settings.model, provider = settings.provider }
    return choice.label .. (vim.deep_equal(choice.update, current) and '  (current)' or '')
  end)
  apply(thread, choice.update or task.fail('%s', choice.label))
end

--- @async
--- @return string[] efforts that the current thread's model knows
function M.effort_words()
  local settings, words = threads.current():settings(), { 'default' }
  for _, provider in ipairs(sidecar.call('agent/model/list').providers) do
    for _, model in ipairs(provider.id == settings.provider and provider.models or {}) do
      vim.list_extend(words, model.name == settings.model and model.efforts or {})
    end
  end
  return words
end

--- @param effort string
--- @return agent.Choice
local function effort_choice(effort)
  return { label = effort, update = { reasoningEffort = effort == 'default' and '' or effort } }
end

--- @async
--- @param effort? string
function M.effort(effort)
  local thread = threads.current()
  if effort then
    return apply(thread, effort_choice(effort).update)
  end
  local settings, choices = thread:settings(), vim.tbl_map(effort_choice, M.effort_words())
  if #choices == 1 and not settings.reasoningEffort then
    task.fail('No reasoning efforts are known for %s.', settings.model)
  end
  apply(thread, choose('Reasoning effort', settings, choices))
end

--- @async
--- @return string[]
function M.mode_words()
  return vim.tbl_map(function(mode)
    return mode.value
  end, sidecar.choices().modes)
end

--- @async
--- @param mode? string
function M.mode(mode)
  local thread = threads.current()
  if mode then
    return apply(thread, { mode = mode })
  end
  local settings = thread:settings()
  local choices = vim.tbl_map(function(choice)
    return { label = choice.value .. ': ' .. choice.description, update = { mode = choice.value } }
  end, sidecar.choices().modes)
  apply(thread, choose('Mode', settings, choices))
end

--- @async
--- @param path? string of a JSON Schema, or "none"
function M.schema(path)
  path = path or task.input('JSON Schema file, or none: ')
  local ok, schema = true, vim.NIL
  if path ~= 'none' then
    ok, schema = pcall(function()
      return vim.json.decode(table.concat(vim.fn.readfile(vim.fs.normalize(path)), '\n'))
    end)
  end
  if not ok then
    task.fail('%s is not a readable JSON file: %s', path, schema:gsub('^.-:%d+: ', ''))
  end
  apply(threads.current(), { outputSchema = schema })
end

--- @async
--- @param path? string of a further folder that the thread may change
function M.add_dir(path)
  path = path or task.input('Folder to add: ')
  if path == '' then
    task.fail('Name a folder.')
  end
  local thread = threads.current()
  local roots = vim.deepcopy(thread:settings().extraRoots or {})
  local folder = vim.fs.normalize(vim.fn.fnamemodify(path, ':p'))
  roots[#roots + 1] = { environmentId = 'local', uri = vim.uri_from_fname(folder) }
  apply(thread, { extraRoots = roots })
end

--- @async
--- @return table<string, string> settings by the words that set them
local function permission_settings()
  local choices = sidecar.choices()
  local settings = { ['network'] = 'network', ['no-network'] = 'network' }
  for _, choice in ipairs(choices.sandboxModes) do
    settings[choice.value] = 'sandboxMode'
  end
  for _, choice in ipairs(choices.approvalPolicies) do
    settings[choice.value] = 'approvalPolicy'
  end
  return settings
end

--- @async
--- @return string[]
function M.permission_words()
  return vim.fn.sort(vim.tbl_keys(permission_settings()))
end

--- @param preset agent.Preset
--- @return agent.Choice
local function preset_choice(preset)
  local update = { sandboxMode = preset.sandboxMode, approvalPolicy = preset.approvalPolicy }
  return { label = preset.label, update = update, confirm = preset.confirm }
end

--- @async
--- @param words string[]
function M.permissions(words)
  local thread = threads.current()
  local settings, update = thread:settings(), {}
  local function network(enabled)
    return { enabled = enabled, allow = settings.network.allow }
  end
  for _, word in ipairs(words) do
    local name = permission_settings()[word]
    if not name then
      task.fail('"%s" is none of %s.', word, table.concat(M.permission_words(), ', '))
    end
    update[name] = name == 'network' and network(word == 'network') or word
  end
  if #words == 0 then
    local choices = vim.tbl_map(preset_choice, sidecar.choices().presets)
    choices[#choices + 1] = {
      label = settings.network.enabled and 'Close the network' or 'Open the network',
      update = { network = network(not settings.network.enabled) },
    }
    update = choose('Permissions', settings, choices)
  end
  apply(thread, update)
end

--- @param selections agent.Selection[]
--- @param id string
--- @return agent.Selection selection the thread's own for that machine, or a new one
--- @return agent.Selection[] others
local function single_out(selections, id)
  local found, others = { environmentId = id }, {}
  for _, selection in ipairs(selections) do
    if selection.environmentId == id then
      found = selection
    else
      others[#others + 1] = selection
    end
  end
  return found, others
end

--- @async
--- @param selections agent.Selection[]
--- @return agent.Selection[]
local function pick_environments(selections)
  local roles = {}
  for i, selection in ipairs(selections) do
    roles[selection.environmentId] = i == 1 and 'primary' or 'selected'
  end
  local known = sidecar.call('agent/environment/list').environments
  local id = task.pick('Machine', known, function(environment)
    local role, cause = roles[environment.id] or 'not selected', environment.error
    return ('%s  %s, %s%s'):format(
      environment.id,
      role,
      environment.status,
      cause and ': ' .. cause or ''
    )
  end).id

  local selection, others = single_out(selections, id)
  local choices = {
    { 'Make it the primary', { selection, unpack(others) } },
    { 'Use only this machine', { selection } },
    roles[id] and { 'Stop using it', others }
      or { 'Use it too', vim.list_extend(others, { selection }) },
  }
  return task.pick(id, choices, function(choice)
    return choice[1]
  end)[2]
end

--- @async
--- @param words string[] each MACHINE or MACHINE:/FOLDER, the primary first
function M.environments(words)
  local thread = threads.current()
  local selected = thread:settings().environments
  local wanted = vim.tbl_map(function(word)
    local id, cwd = word:match('^([^:]*):(.*)$')
    local selection = single_out(selected, id or word)
    if cwd and vim.startswith(cwd, '~/') then
      return { environmentId = id, belowHome = './' .. cwd:sub(3), config = selection.config }
    elseif cwd and not vim.startswith(cwd, '/') then
      task.fail(
        'The folder in "%s" must be an absolute path on that machine, or begin with ~/.',
        word
      )
    end
    return cwd and { environmentId = id, cwd = vim.uri_from_fname(cwd), config = selection.config }
      or selection
  end, words)
  apply(thread, { environments = #words > 0 and wanted or pick_environments(selected) })
end

return M
