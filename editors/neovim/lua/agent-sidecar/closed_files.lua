-- Has the language servers that are running check files which have no buffer.
-- No buffer is loaded and no server is started for them, since a server may run a project's
-- code outside the sandbox, and the user has not opened that file.
local api = vim.api
local M = {}

local max_bytes = 2 ^ 20

--- The files that servers have been told of, by the number of their unloaded buffer.
--- @type table<integer, { uri: string, version: integer, clients: vim.lsp.Client[] }>
local opened = {}

--- @param client vim.lsp.Client
--- @param path string
--- @param filetype string
--- @return boolean
local function serves(client, path, filetype)
  local filetypes = vim.tbl_map(function(buf)
    return api.nvim_buf_is_valid(buf) and vim.bo[buf].filetype
  end, vim.tbl_keys(client.attached_buffers))
  vim.list_extend(filetypes, (client.config --[[@as table]]).filetypes or {})
  return vim.list_contains(filetypes, filetype)
    and vim.iter(client.workspace_folders or {}):any(function(folder)
      return vim.startswith(
        vim.fn.resolve(path),
        vim.fn.resolve(vim.uri_to_fname(folder.uri)) .. '/'
      )
    end)
end

--- Some names, such as *.ts and *.h, give no filetype without a buffer to look into.
--- @param path string
--- @param lines string[]
--- @return string
local function filetype_of(path, lines)
  local sample = api.nvim_create_buf(false, true)
  vim.fn.setbufline(sample, 1, lines)
  local filetype = vim.filetype.match({ buf = sample, filename = path })
  api.nvim_buf_delete(sample, { force = true })
  return filetype or ''
end

--- @param buf integer
local function close(buf)
  local file = opened[buf]
  opened[buf] = nil
  for _, client in ipairs(file and file.clients or {}) do
    client.rpc.notify('textDocument/didClose', { textDocument = { uri = file.uri } })
  end
end

function M.close_all()
  vim.tbl_map(close, vim.tbl_keys(opened))
end

--- Asks a server that publishes nothing by itself, and takes its answer as if it had.
--- @param client vim.lsp.Client
--- @param uri string
local function pull(client, uri)
  local method = 'textDocument/publishDiagnostics'
  client.rpc.request(
    'textDocument/diagnostic',
    { textDocument = { uri = uri } },
    function(_, report)
      if report and report.items then
        local context = { client_id = client.id, method = method }
        vim.lsp.handlers[method](nil, { uri = uri, diagnostics = report.items }, context)
      end
    end
  )
end

--- Gives the servers a file's text as it is on disk, until the turn ends or the user opens it.
--- @param path string
--- @return integer? buf that will get its diagnostics, if any server takes it
--- @return boolean? first whether they had not seen it before
function M.check(path)
  local readable = vim.fn.filereadable(path) == 1 and vim.fn.getfsize(path) <= max_bytes
  if not readable or #vim.lsp.get_clients() == 0 then
    return nil
  end
  local lines = vim.fn.readfile(path)
  local filetype = filetype_of(path, lines)
  local clients = vim.tbl_filter(function(client)
    return serves(client, path, filetype)
  end, vim.lsp.get_clients())
  if #clients == 0 then
    return nil
  end
  local buf, text = vim.fn.bufadd(path), table.concat(lines, '\n') .. '\n'
  local file = opened[buf] or { uri = vim.uri_from_bufnr(buf), version = 0, clients = {} }
  opened[buf], file.version = file, file.version + 1
  for _, client in ipairs(clients) do
    local document = { uri = file.uri, version = file.version }
    if vim.list_contains(file.clients, client) then
      local params = { textDocument = document, contentChanges = { { text = text } } }
      client.rpc.notify('textDocument/didChange', params)
    else
      document.languageId, document.text = client.get_language_id(buf, filetype), text
      client.rpc.notify('textDocument/didOpen', { textDocument = document })
      table.insert(file.clients, client)
    end
    if client.server_capabilities.diagnosticProvider then
      pull(client, file.uri)
    end
  end
  return buf, file.version == 1
end

api.nvim_create_autocmd({ 'BufReadPre', 'BufWipeout' }, {
  group = require('agent-sidecar.ui').group,
  desc = 'Neovim is about to open the file for the servers itself',
  callback = function(event)
    close(event.buf)
  end,
})

return M
