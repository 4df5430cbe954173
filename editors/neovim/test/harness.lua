-- `agent-sidecar harness --serve`: scratch folders, a remote machine called devbox,
-- and the scripted model.
local Harness = {}
Harness.__index = Harness

local function toml(value)
  if type(value) ~= 'table' then
    return (vim.json.encode(value):gsub('\\/', '/'))
  end
  local parts = {}
  for key, item in pairs(value) do
    parts[#parts + 1] = (vim.islist(value) and '' or toml(key) .. ' = ') .. toml(item)
  end
  return (vim.islist(value) and '[%s]' or '{%s}'):format(table.concat(parts, ', '))
end

function Harness.start(scenario, folder, wait)
  scenario = vim.deepcopy(scenario)
  scenario.environments = { { id = 'devbox', files = scenario.devbox, down = scenario.down } }
  scenario.devbox, scenario.down, scenario.editor = nil, nil, nil
  local lines = {}
  for key, value in pairs(scenario) do
    lines[#lines + 1] = key .. ' = ' .. toml(value)
  end
  vim.fn.writefile(lines, folder .. '/scenario.toml')

  local self = setmetatable({ output = '', errors = '', wait = wait }, Harness)
  local binary = assert(vim.env.AGENT_SIDECAR_TEST_BINARY, 'run this through make')
  self.process = vim.system({ binary, 'harness', '--serve', folder .. '/scenario.toml' }, {
    stdin = true,
    stdout = function(_, chunk)
      self.output = self.output .. (chunk or '')
    end,
    stderr = function(_, chunk)
      self.errors = self.errors .. (chunk or '')
    end,
  })
  self.info = self:read()
  return self
end

function Harness:read()
  local ending = self.wait('a line from the harness', function()
    assert(not self.process:is_closing(), 'the harness ended: ' .. self.errors)
    return self.output:find('\n', 1, true)
  end)
  local line = self.output:sub(1, ending)
  self.output = self.output:sub(ending + 1)
  return vim.json.decode(line)
end

function Harness:call(method, params)
  self.process:write(vim.json.encode({ id = 1, method = method, params = params }) .. '\n')
  local answer = self:read()
  return answer.result or error(vim.inspect(answer.error))
end

--- Sets the model's next replies.
function Harness:play(...)
  self:call('play', { replies = { ... } })
end

function Harness:release(gate)
  self:call('release', { gate = gate })
end

--- The model's nth request, once it has come.
function Harness:request(n)
  return self:call('requests', { atLeast = n, from = n - 1 }).requests[1]
end

--- The path of "name" or "devbox:name".
function Harness:path(name)
  local machine, rest = name:match('^(%w+):(.*)$')
  return self.info.environments[machine or 'local'] .. '/' .. (rest or name)
end

--- A file's bytes, or nil if there is none.
function Harness:file(name)
  return vim.uv.fs_stat(self:path(name)) and vim.fn.readblob(self:path(name))
end

--- Starts the command line in the workspace.
function Harness:run(...)
  local options = { cwd = self.info.workspace, env = self.info.env }
  return vim.system({ vim.env.AGENT_SIDECAR_TEST_BINARY, ... }, options)
end

--- The process ids of the sidecars that listen in its home.
function Harness:sidecars()
  local question, pids = '{"jsonrpc":"2.0","id":1,"method":"agent/sidecar/describe","params":{}}', {}
  for _, socket in ipairs(vim.fn.glob(self.info.home .. '/sidecars/*', true, true)) do
    local answer, ended = '', false
    local listens, channel = pcall(vim.fn.sockconnect, 'pipe', socket, {
      on_data = function(_, lines)
        answer, ended = answer .. table.concat(lines), vim.deep_equal(lines, { '' })
      end,
    })
    if listens and channel > 0 then
      pcall(vim.fn.chansend, channel, ('Content-Length: %d\r\n\r\n%s'):format(#question, question))
      self.wait('a sidecar to name its process', function()
        return ended or answer:find('"pid":%d+%D')
      end)
      pcall(vim.fn.chanclose, channel)
      pids[#pids + 1] = tonumber(answer:match('"pid":(%d+)'))
    end
  end
  return pids
end

function Harness:stop()
  self.process:write(nil)
  self.process:wait(20000)
end

return Harness
