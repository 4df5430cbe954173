-- What vim.diagnostic knows, for the model.
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')

local api = vim.api
local M = {}

local severities = { 'error', 'warning', 'info', 'hint' }

--- @param buf integer
--- @param uri? string to report them under
--- @return agent.Diagnostic[]
function M.of(buf, uri)
  return vim.tbl_map(function(diagnostic)
    return {
      uri = uri or vim.uri_from_bufnr(buf),
      line = diagnostic.lnum + 1,
      severity = severities[diagnostic.severity],
      message = diagnostic.message,
      source = diagnostic.source,
    }
  end, vim.diagnostic.get(buf))
end

--- Waits until each of the buffers has new diagnostics, or the time is up.
--- @async
--- @param stale table<integer, true>
--- @param ms integer
local function await_fresh(stale, ms)
  local listener
  task.await(function(done)
    vim.defer_fn(done, ms)
    listener = api.nvim_create_autocmd('DiagnosticChanged', {
      callback = function(event)
        stale[event.buf] = nil
        if not next(stale) then
          vim.schedule(done)
        end
      end,
    })
  end)
  api.nvim_del_autocmd(listener)
end

--- Answers agent/diagnostics/read, for those of the files that have a buffer.
--- @async
--- @param params { uris: string[], waitMs: integer }
--- @return { diagnostics: agent.Diagnostic[] }
function M.read(params)
  local asked, uris, checked = {}, {}, {}
  for _, uri in ipairs(params.uris) do
    asked[vim.fn.resolve(text.path(uri))] = uri
  end
  for _, buf in ipairs(api.nvim_list_bufs()) do
    uris[buf] = asked[vim.fn.resolve(api.nvim_buf_get_name(buf))]
    checked[buf] = uris[buf] and #vim.lsp.get_clients({ bufnr = buf }) > 0 or nil
  end
  if params.waitMs > 0 and next(checked) then
    await_fresh(checked, params.waitMs)
  end

  local diagnostics = {}
  for buf, uri in vim.spairs(uris) do
    vim.list_extend(diagnostics, api.nvim_buf_is_valid(buf) and M.of(buf, uri) or {})
  end
  return { diagnostics = diagnostics }
end

return M
