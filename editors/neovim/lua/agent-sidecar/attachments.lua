-- Selections, files, images and diagnostics as parts of a message, and the view that goes with it.
local config = require('agent-sidecar.config')
local files = require('agent-sidecar.files')
local project = require('agent-sidecar.project')
local task = require('agent-sidecar.task')

local api = vim.api
local M = {}

local image_types = {
  png = 'image/png',
  jpg = 'image/jpeg',
  jpeg = 'image/jpeg',
  gif = 'image/gif',
  webp = 'image/webp',
}
-- The most that the sidecar takes.
local max_image_mib = 20

--- @return integer buf the current one or, from the panel, the one that the user was in
local function current_buffer()
  return api.nvim_win_get_buf(vim.w.agent_window and project.code_window() or 0)
end

--- @return string? uri of the current buffer's file
--- @return string? environment_id
local function current_file()
  local file = files.of(current_buffer()) or {}
  return file.uri, file.environmentId
end

--- Which files the user has open, and where their cursor is.
--- @return agent.EditorView?
function M.view()
  if not config.options.context then
    return nil
  end
  local listed, open = vim.fn.getbufinfo({ buflisted = 1 }), {}
  table.sort(listed, function(a, b)
    return a.lastused > b.lastused
  end)
  for _, info in ipairs(listed) do
    open[#open + 1] = files.of(info.bufnr)
  end
  -- From the quickfix list or a terminal, "this file" is the one beside it.
  for _, win in ipairs({ project.code_window(), unpack(project.code_windows()) }) do
    local file = files.of(api.nvim_win_get_buf(win))
    if file then
      local line = api.nvim_win_get_cursor(win)[1]
      return { active = vim.tbl_extend('error', file, { line = line }), open = open }
    end
  end
  return { open = open }
end

--- Lines of the current buffer, whether or not a file is behind it.
--- @param first integer
--- @param last integer
--- @return agent.Input
function M.selection(first, last)
  local selected = table.concat(api.nvim_buf_get_lines(0, first - 1, last, true), '\n')
  local file = files.of(api.nvim_get_current_buf()) or {}
  return {
    type = 'selection',
    environmentId = file.environmentId,
    uri = file.uri,
    startLine = first,
    endLine = last,
    text = selected,
  }
end

--- @param name string of a local file, or empty for the current buffer's
--- @return agent.Input
function M.file(name)
  if name == '' then
    local uri, environment_id = current_file()
    return {
      type = 'file',
      uri = uri or task.fail('This buffer has no file.'),
      environmentId = environment_id,
    }
  end
  local path = vim.fn.fnamemodify(name, ':p')
  if vim.fn.filereadable(path) == 0 then
    task.fail('%s is not a readable file.', path)
  end
  local mime_type = image_types[vim.fn.fnamemodify(path, ':e'):lower()]
  if not mime_type then
    return { type = 'file', uri = vim.uri_from_fname(path), environmentId = 'local' }
  elseif vim.fn.getfsize(path) > max_image_mib * 2 ^ 20 then
    task.fail('%s is larger than %s MiB.', path, max_image_mib)
  end
  local data = vim.base64.encode(vim.fn.readblob(path))
  return { type = 'image', uri = vim.uri_from_fname(path), mimeType = mime_type, data = data }
end

--- The current buffer's diagnostics on some lines.
--- @param first integer
--- @param last integer
--- @return agent.Input
function M.diagnostics(first, last)
  local diagnostics = vim.tbl_filter(function(diagnostic)
    return first <= diagnostic.line and diagnostic.line <= last
  end, require('agent-sidecar.diagnostics').of(current_buffer()))
  if #diagnostics == 0 or select(2, current_file()) ~= 'local' then
    task.fail('There are no diagnostics here.')
  end
  return { type = 'diagnostics', diagnostics = diagnostics }
end

return M
