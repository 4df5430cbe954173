-- The listing of a folder on another machine.
local files = require('agent-sidecar.files')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local M = {}

--- @param buf integer
--- @param folder agent.FileInfo
function M.show(buf, folder)
  local place = folder.path == '.' and text.path(folder.uri) or folder.path
  local lines, names =
    { { { folder.environmentId .. ':' .. place, 'AgentTitle' } }, '../' }, { '.', '..' }
  for _, kind in ipairs({ 'directory', 'file' }) do
    for _, entry in ipairs(folder.entries) do
      if entry.kind == kind then
        local name = text.one_line(entry.name)
        lines[#lines + 1] = kind == 'file' and name or { { name .. '/', 'Directory' } }
        names[#lines] = entry.name
      end
    end
  end
  if folder.truncated then
    lines[#lines + 1] = { { '… and more, which :Agent open reaches by name', 'AgentMuted' } }
  end
  vim.bo[buf].buftype = 'nofile'
  ui.update(buf, lines)

  --- @param name string
  local function open(name)
    local path = text.path(folder.uri)
    path = name == '..' and vim.fs.dirname(path) or vim.fs.joinpath(path, name)
    files.show({ environmentId = folder.environmentId, uri = vim.uri_from_fname(path) })
  end
  ui.bind(buf, 'folder', {
    open = {
      'Open this file or folder',
      function()
        local name = names[vim.fn.line('.')]
        if name and name ~= '.' then
          open(name)
        end
      end,
    },
    up = {
      'Go to the folder above',
      function()
        open('..')
      end,
    },
    new_file = {
      'Edit a new file here',
      function()
        open(task.input('New file: '))
      end,
    },
  })
  if vim.bo[buf].filetype ~= 'agentfolder' then
    vim.bo[buf].filetype = 'agentfolder'
  end
end

return M
