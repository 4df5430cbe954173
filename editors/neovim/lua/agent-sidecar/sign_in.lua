-- Model keys and MCP sign-ins, which the sidecar stores for every client.
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- Like sidecar.call. At its debug level, Neovim's LSP log would keep the request with its key.
--- @async
--- @param method string
--- @param params table
--- @return any result
local function call_unlogged(method, params)
  sidecar.choices() -- once it is ready, a request is sent at once
  local result, err = task.await(function(done)
    local level = vim.lsp.log.get_level()
    vim.lsp.log.set_level(vim.log.levels.OFF)
    task.run(function()
      done(sidecar.try(method, params))
    end)
    vim.lsp.log.set_level(level)
  end)
  return err and error(err) or result
end

--- @async
--- @param id? string by default the user picks one
--- @return { id: string, name: string, envKey?: string }
local function provider_of(id)
  local providers = sidecar.call('agent/model/list').providers
  if not id then
    return task.pick('Provider', providers, function(provider)
      return provider.id .. (provider.error and '  ' .. provider.error or '')
    end)
  end
  return vim.iter(providers):find(function(provider)
    return provider.id == id
  end) or task.fail('There is no provider %s. `agent-sidecar login --base-url` adds one.', id)
end

--- Asks for a key and a model, and stores them once the model has answered.
--- @async
--- @param provider_id? string
function M.login(provider_id)
  local thread, provider = threads.current(), provider_of(provider_id)
  local typed, key = pcall(vim.fn.inputsecret, ('Key for %s: '):format(provider.id))
  vim.cmd.redraw()
  if not typed or vim.trim(key) == '' then
    return
  end
  local setup = { provider = provider.id, key = vim.trim(key) }
  local names = vim.tbl_map(function(model)
    return model.name
  end, call_unlogged('agent/model/check', setup).models)
  setup.model = #names > 0 and task.pick('Model', names, tostring)
    or vim.trim(task.input('Model: '))
  ui.notify('Trying ' .. setup.model)
  call_unlogged('agent/model/check', setup)
  call_unlogged('agent/model/save', setup)
  thread:update({ provider = setup.provider, model = setup.model })
  thread:report(('Stored the key for %s.'):format(provider.id))
end

--- @async
--- @param provider_id? string
function M.logout(provider_id)
  provider_id = provider_id or provider_of().id
  sidecar.call('agent/model/forgetKeys', { provider = provider_id })
  threads.current():report(('No key is stored for %s now.'):format(provider_id))
end

--- @async
--- @param name string of the server
function M.mcp(name)
  local thread = threads.current()
  local url = thread:call('agent/mcp/login', { name = name }).url
  require('agent-sidecar.panel').open()
  thread:report(('Sign in to %s at:\n%s'):format(name, url))
  vim.ui.open(url) -- without a browser, the address is all that the user needs
  local server = thread:call('agent/mcp/awaitLogin', { name = name })
  thread:report(('Signed in to %s: %s'):format(name, server.error or server.status))
end

return M
