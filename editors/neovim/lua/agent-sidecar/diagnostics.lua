-- What vim.diagnostic knows, for the model.
local closed_files = require('agent-sidecar.closed_files')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')

local api = vim.api
local M = {}

--- A server need not say anything of a file without problems, so the wait for one is kept short.
local first_check_ms = 1500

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

--- Answers agent/diagnostics/read.
--- @async
--- @param params { uris: string[], waitMs: integer, openMs: integer }
--- @return { diagnostics: agent.Diagnostic[] }
function M.read(params)
  local closed, uris, stale, wait_ms = {}, {}, {}, params.waitMs
  for _, uri in ipairs(params.uris) do
    closed[vim.fn.resolve(text.path(uri))] = uri
  end
  for _, buf in ipairs(vim.tbl_filter(api.nvim_buf_is_loaded, api.nvim_list_bufs())) do
    local path = vim.fn.resolve(api.nvim_buf_get_name(buf))
    uris[buf], closed[path] = closed[path], nil
    local checked = uris[buf] and #vim.lsp.get_clients({ bufnr = buf }) > 0
    stale[buf] = checked and params.waitMs > 0 or nil
  end
  for _, uri in pairs(closed) do
    local buf, opened = closed_files.check(text.path(uri))
    if buf then
      uris[buf], stale[buf] = uri, (opened or params.waitMs > 0) or nil
      wait_ms = opened and params.waitMs + math.min(params.openMs, first_check_ms) or wait_ms
    end
  end
  if next(stale) then
    await_fresh(stale, wait_ms)
  end

  local diagnostics = {}
  for buf, uri in vim.spairs(uris) do
    vim.list_extend(diagnostics, api.nvim_buf_is_valid(buf) and M.of(buf, uri) or {})
  end
  return { diagnostics = diagnostics }
end

return M
