local rig = require('rig')

local function answer(request, body)
  if request:match('^POST /register') then
    return 201, { client_id = 'neovim' }
  elseif request:match('^POST /token') then
    return 200, { access_token = 'a-token', token_type = 'Bearer' }
  elseif not request:match('^POST /mcp') then
    return 404, {}
  elseif not request:match('Bearer a%-token') then
    return 401, {}
  end
  local message = vim.json.decode(body)
  if message.method == 'initialize' then
    local result = { protocolVersion = '2025-06-18', serverInfo = { name = 'tracker' } }
    return 200, { jsonrpc = '2.0', id = message.id, result = result }
  end
  return message.id and 404 or 202, {}
end

--- Serves an MCP server without tools, and its OAuth server.
local function serve()
  local server = vim.uv.new_tcp()
  server:bind('127.0.0.1', 0)
  server:listen(8, function()
    local client, request = vim.uv.new_tcp(), ''
    server:accept(client)
    client:read_start(function(_, data)
      if not data then
        return client:close()
      end
      request = request .. data
      local body = request:match('\r\n\r\n(.*)')
      if body and #body >= tonumber(request:match('Content%-Length: (%d+)') or 0) then
        local status, reply = answer(request, body)
        local head = 'HTTP/1.0 %d X\r\nContent-Type: application/json\r\n\r\n'
        client:write(head:format(status) .. vim.json.encode(reply))
        client:shutdown()
      end
    end)
  end)
  server:unref()
  return server:getsockname().port
end

rig.test('an MCP server that asks for it is signed in to', {
  config = ('credential_store = "file"\nmcp_servers.tracker.url = "http://127.0.0.1:%d/mcp"\n'):format(serve()),
}, function(ed)
  ed:lua(function()
    vim.ui.open = function(url) -- the user agrees, and their browser comes back
      local address, path = vim.uri_decode(url):match('redirect_uri=http://([^/]+)([^&]+)')
      local request = ('GET %s?code=a&state=%s HTTP/1.0\r\n\r\n'):format(path, url:match('state=(%w+)'))
      vim.fn.chansend(vim.fn.sockconnect('tcp', address), request)
    end
  end)
  ed:command('Agent')
  ed:shows('chat', 'needs you to sign in')
  ed:command('Agent mcp')
  ed:sees(':Agent mcp tracker signs in')
  ed:command('close')
  ed:command('Agent mcp tracker')
  ed:shows('chat', 'Signed in')
  ed:command('Agent mcp')
  ed:sees('tracker local ready')
end)
