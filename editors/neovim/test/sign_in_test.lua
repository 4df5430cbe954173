local rig = require('rig')
local test, has, lacks = rig.test, rig.has, rig.lacks

test('a key is stored unseen and unlogged, and removed', { config = 'credential_store = "file"' }, function(ed, harness)
  local key = 'sk-q7Lr2Vx9Tb4Nz8Wk'
  local function stored()
    return table.concat(vim.fn.readfile(harness.info.home .. '/credentials.json'))
  end
  harness:play({ say = 'ok' })
  ed:command('lua vim.lsp.log.set_level("debug")')
  ed:command('Agent login')
  ed:pick('scripted')
  ed:sees('Key for scripted:')
  ed:type(key)
  ed:sees(('*'):rep(#key))
  ed:type('<CR>')
  ed:pick('scripted')
  ed:sees('Stored the key for scripted.')
  has(stored(), key)
  local log = table.concat(vim.fn.readfile(ed:eval('v:lua.vim.lsp.log.get_filename()')))
  has(log, 'agent/thread/update')
  lacks(log, key)
  ed:command('Agent logout scripted')
  ed:sees('No key is stored')
  lacks(stored(), key)
end)

--- Serves HTTP on loopback. `answer` gets a request's path and text, and returns a status, a body and a header.
local function serve(answer)
  local server = assert(vim.uv.new_tcp())
  server:bind('127.0.0.1', 0)
  server:listen(16, function()
    local client, request = assert(vim.uv.new_tcp()), ''
    server:accept(client)
    client:read_start(function(_, chunk)
      request = request .. (chunk or '')
      local body = request:match('\r\n\r\n(.*)')
      if not chunk then
        client:close()
      elseif body and #body >= tonumber(request:match('Content%-Length: (%d+)') or 0) then
        local status, json, header = answer(request:match('^%u+ ([^ ?]+)'), request, body)
        local head = 'HTTP/1.1 %d -\r\nConnection: close\r\nContent-Type: application/json\r\n%s\r\n'
        client:write(head:format(status, header and header .. '\r\n' or '') .. (json and vim.json.encode(json) or ''))
        client:shutdown()
      end
    end)
  end)
  return server, 'http://127.0.0.1:' .. server:getsockname().port
end

--- An MCP server that is its own OAuth server.
local function guarded_server()
  local server, base
  server, base = serve(function(path, request, body)
    local pages = {
      ['/about'] = { resource = base .. '/mcp', authorization_servers = { base } },
      ['/.well-known/oauth-authorization-server'] = {
        issuer = base,
        authorization_endpoint = base .. '/authorize',
        token_endpoint = base .. '/token',
        registration_endpoint = base .. '/register',
        code_challenge_methods_supported = { 'S256' },
      },
      ['/register'] = { client_id = 'neovim', token_endpoint_auth_method = 'none' },
      ['/token'] = { access_token = 'w4Hs8Pd2Km6Ty9Rc', token_type = 'Bearer' },
    }
    if pages[path] then
      return path == '/register' and 201 or 200, pages[path]
    elseif not request:find('Bearer w4Hs8Pd2Km6Ty9Rc') then
      return 401, nil, ('WWW-Authenticate: Bearer resource_metadata="%s/about"'):format(base)
    end
    local call = body ~= '' and vim.json.decode(body) or {}
    local result = ({
      initialize = {
        protocolVersion = '2025-06-18',
        capabilities = { tools = vim.empty_dict() },
        serverInfo = { name = 'tracker', version = '1' },
      },
      ['tools/list'] = { tools = { { name = 'whoami', inputSchema = { type = 'object' } } } },
    })[call.method]
    if not call.id then
      return call.method and 202 or 405
    end
    local unknown = not result and { code = -32601, message = 'no such method' } or nil
    return 200, { jsonrpc = '2.0', id = call.id, result = result, error = unknown }
  end)
  return server, base
end

local server, base = guarded_server()

test('an MCP server is signed in to in the browser', {
  config = ('credential_store = "file"\nmcp_servers.tracker.url = "%s/mcp"'):format(base),
}, function(ed)
  ed:command('lua vim.ui.open = function(url) vim.g.opened = url end')
  ed:command('Agent')
  ed:shows('chat', 'tracker')
  ed:command('Agent mcp')
  ed:sees(':Agent mcp tracker signs in')
  ed:command('close | Agent mcp tracker')
  ed:shows('chat', base .. '/authorize')
  local page = ed:eval('g:opened')
  local host, path = vim.uri_decode(page:match('redirect_uri=([^&]+)')):match('^http://([^/]+)(.*)')
  local browser = vim.fn.sockconnect('tcp', host)
  local visit = 'GET %s?code=c&state=%s HTTP/1.1\r\nHost: %s\r\n\r\n'
  vim.fn.chansend(browser, visit:format(path, page:match('state=([^&]+)'), host))
  ed:shows('chat', 'Signed in to tracker: ready')
  server:close()
end)
