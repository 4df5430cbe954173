-- The commands that change a thread's settings. Each takes its value as words, or offers a list.
-- The sidecar checks the values.
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- @alias agent.Choice { label: string, update: table }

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
  return task.pick(prompt, choices, function(choice)
    local current = vim.iter(pairs(choice.update)):all(function(name, value)
      return vim.deep_equal(settings[name] or '', value)
    end)
    return choice.label .. (current and '  (current)' or '')
  end).update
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
--- @param effort? string
function M.effort(effort)
  local thread = threads.current()
  if effort then
    return apply(thread, { reasoningEffort = effort == 'default' and '' or effort })
  end
  local settings = thread:settings()
  local choices = { { label = 'default', update = { reasoningEffort = '' } } }
  for _, provider in ipairs(sidecar.call('agent/model/list').providers) do
    for _, model in ipairs(provider.id == settings.provider and provider.models or {}) do
      for _, level in ipairs(model.name == settings.model and model.efforts or {}) do
        choices[#choices + 1] = { label = level, update = { reasoningEffort = level } }
      end
    end
  end
  if #choices == 1 and not settings.reasoningEffort then
    task.fail('No reasoning efforts are known for %s.', settings.model)
  end
  apply(thread, choose('Reasoning effort', settings, choices))
end

--- @async
--- @param mode? string
function M.mode(mode)
  local thread = threads.current()
  apply(thread, mode and { mode = mode } or choose('Mode', thread:settings(), {
    { label = 'default: do the work', update = { mode = 'default' } },
    { label = 'plan: change nothing, and propose a plan', update = { mode = 'plan' } },
  }))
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

M.permission_words = {
  ['read-only'] = 'sandboxMode',
  ['workspace-write'] = 'sandboxMode',
  ['danger-full-access'] = 'sandboxMode',
  ['untrusted'] = 'approvalPolicy',
  ['on-request'] = 'approvalPolicy',
  ['never'] = 'approvalPolicy',
  ['network'] = 'network',
  ['no-network'] = 'network',
}

--- @param label string
--- @param sandbox string
--- @param approvals string
--- @return agent.Choice
local function preset(label, sandbox, approvals)
  return { label = label, update = { sandboxMode = sandbox, approvalPolicy = approvals } }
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
    local name = M.permission_words[word]
    if not name then
      local known = vim.fn.sort(vim.tbl_keys(M.permission_words))
      task.fail('"%s" is none of %s.', word, table.concat(known, ', '))
    end
    update[name] = name == 'network' and network(word == 'network') or word
  end
  if #words == 0 then
    update = choose('Permissions', settings, {
      preset('Read only; ask before any change', 'read-only', 'on-request'),
      preset('Ask before each edit and untrusted command', 'workspace-write', 'untrusted'),
      preset('Work in the workspace; ask to go beyond it', 'workspace-write', 'on-request'),
      preset('Work in the workspace; refuse the rest', 'workspace-write', 'never'),
      preset('Full access: no sandbox, no questions', 'danger-full-access', 'never'),
      {
        label = settings.network.enabled and 'Close the network' or 'Open the network',
        update = { network = network(not settings.network.enabled) },
      },
    })
    if update.sandboxMode == 'danger-full-access' then
      task.confirm('Let the agent do anything on every selected machine?', 'Give full access')
    end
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
    if cwd and not vim.startswith(cwd, '/') then
      task.fail('The folder in "%s" must be an absolute path on that machine.', word)
    end
    return cwd and { environmentId = id, cwd = vim.uri_from_fname(cwd), config = selection.config }
      or selection
  end, words)
  apply(thread, { environments = #words > 0 and wanted or pick_environments(selected) })
end

return M
