-- Unsent messages on disk, a file for each.
local M = {}

--- @class agent.Draft
--- @field lines string[]
--- @field attachments agent.Input[]

local version = 1

--- @param key string
--- @return string
local function path(key)
  return ('%s/agent-sidecar/drafts/%s.json'):format(vim.fn.stdpath('state'), vim.fn.sha256(key))
end

--- @param key string
--- @return agent.Draft
function M.read(key)
  local ok, stored = pcall(function()
    local stored = vim.json.decode(vim.fn.readfile(path(key))[1])
    return stored.version == version and stored
  end)
  return ok and stored or { lines = {}, attachments = {} }
end

--- @param key string
function M.remove(key)
  os.remove(path(key))
end

--- @param key string
--- @param draft agent.Draft
function M.write(key, draft)
  if #draft.attachments == 0 and not table.concat(draft.lines):find('%S') then
    return M.remove(key)
  end
  vim.fn.mkdir(vim.fs.dirname(path(key)), 'p', '0700')
  local stored = { version = version, lines = draft.lines, attachments = draft.attachments }
  vim.fn.writefile({ vim.json.encode(stored) }, path(key), 'S')
end

return M
