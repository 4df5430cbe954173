-- The dialogs that add a machine, give it to the project, and take it away.
local status = require('agent-sidecar.status')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- The machine that is being added, whose failure is reported here.
--- @type string?
M.adding = nil

--- Sends a change, and tells the user what came of it.
--- @async
--- @param action 'add'|'use'|'remove'
--- @param params table
local function change(action, params)
  local thread = threads.current()
  M.adding = params.id
  local result, err = thread:try('agent/machine/' .. action, params)
  M.adding = nil
  if action == 'add' and err or action == 'remove' and not err and not params.onlyProject then
    status.environments[params.id or params.environmentId] = nil
  end
  status.changed()
  if err then
    require('agent-sidecar.panel').open() -- its cause and remedy take several lines
    error(err)
  end
  thread:report(result.report)
end

--- @async
--- @param prompt string
--- @param default? string
--- @return string answer which is not empty
local function ask(prompt, default)
  local answer = vim.trim(task.input(prompt, default))
  return answer ~= '' and answer or error({})
end

--- @async
--- @param prompt string
--- @return string?
local function ask_optional(prompt)
  return vim.trim(task.input(prompt)):match('.+')
end

--- @async
--- @generic T
--- @param prompt string
--- @param choices { [1]: string, [2]: async fun(): T }[]
--- @return T
local function branch(prompt, choices)
  return task
    .pick(prompt, choices, function(choice)
      return choice[1]
    end)
    [2]()
end

--- @async
--- @return table route as agent/machine/add takes it
local function ask_route()
  local function ssh()
    return { ssh = ask('ssh host, such as me@devbox: ') }
  end
  local function container()
    return { container = ask('Container: ') }
  end
  return branch('Add a machine', {
    { 'An ssh host', ssh },
    { 'A Docker or Podman container', container },
    {
      'A container on an ssh host',
      function()
        return vim.tbl_extend('error', ssh(), container())
      end,
    },
    {
      'A Kubernetes pod',
      function()
        return { pod = ask('Pod: '), namespace = ask_optional("Namespace, if not the context's: ") }
      end,
    },
  })
end

--- @async
--- @param automatic string what it means to name no folder
--- @return { folder?: string, mirror?: boolean }
local function ask_folder(automatic)
  return branch("This project's folder there", {
    { automatic, vim.empty_dict },
    {
      'A mirror, kept equal to this folder',
      function()
        return { folder = ask_optional('Folder for the mirror, if not the usual: '), mirror = true }
      end,
    },
    {
      'A folder that is there',
      function()
        return { folder = ask('Folder: ') }
      end,
    },
  })
end

--- @async
function M.add()
  local route = ask_route()
  local name = route.pod or route.container or route.ssh:gsub('^.*@', ''):gsub('%.%a.*', '')
  local id = ask('Its name here: ', (name:gsub('[^%w_-]', '-')))
  local folder = ask_folder('Its checkout of this project, or else a new mirror')
  ui.notify('Connecting to ' .. id .. '…')
  change('add', vim.tbl_extend('error', { id = id }, route, folder))
end

--- @async
--- @param id string
function M.change_folder(id)
  local folder = ask_folder('The one that it has, a checkout, or else a new mirror')
  change('use', vim.tbl_extend('error', { environmentId = id }, folder))
end

--- @async
--- @param id string
function M.make_primary(id)
  change('use', { environmentId = id, primary = true })
end

--- @async
--- @param machine agent.Machine
function M.toggle(machine)
  change(
    machine.selected and 'remove' or 'use',
    { environmentId = machine.id, onlyProject = machine.selected }
  )
end

--- @async
--- @param id string
function M.remove(id)
  task.confirm(('Remove %s from all projects? Its files stay.'):format(id), 'Remove')
  change('remove', { environmentId = id })
end

return M
