-- Tools that the user wrote in Lua, for the model to call.
local config = require('agent-sidecar.config')
local task = require('agent-sidecar.task')

local M = {}

--- @return table[] tools as the dynamicTools setting
function M.declare()
  local declared = {}
  for name, tool in vim.spairs(config.options.tools) do
    declared[#declared + 1] = {
      name = name,
      description = tool.description,
      inputSchema = tool.input_schema or { type = 'object', properties = vim.empty_dict() },
      readOnly = tool.read_only,
    }
  end
  return declared
end

--- @async
--- @param call { name: string, arguments: string }
--- @return { text: string, failed: boolean }
function M.call(call)
  local result, failed = task.await(function(done)
    local ok, err = pcall(function()
      local tool = config.options.tools[call.name] or error('this editor has no such tool', 0)
      tool.run(vim.json.decode(call.arguments, { luanil = { object = true } }), done)
    end)
    if not ok then
      done(err, true)
    end
  end)
  return { text = tostring(result), failed = failed == true }
end

return M
