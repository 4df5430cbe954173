-- Earlier messages of a project, for the prompt. It stores none: those from before
-- this Neovim come from the sidecar's threads, where secrets are masked and deleting works.
local sidecar = require('agent-sidecar.sidecar')

local threads_read, turns_read = 5, 20

--- @type table<string, string[]> by project, the latest first
local messages = vim.defaulttable(function()
  return {}
end)

--- @type table<string, true> the projects whose stored threads have been read
local loaded = {}

--- One prompt's place in its project's messages.
--- @class agent.History
--- @field private root string
--- @field private index integer 0 while it shows the user's own draft
--- @field private unsent string that draft
local History = {}
History.__index = History

--- @param root string
--- @return agent.History
function History.new(root)
  return setmetatable({ root = root, index = 0, unsent = '' }, History)
end

--- @param root string
--- @param message string that the user has just sent
function History.add(root, message)
  messages[root] = vim.tbl_filter(function(earlier)
    return earlier ~= message
  end, messages[root])
  table.insert(messages[root], 1, message)
end

--- @async
--- @param root string
local function load(root)
  local found = {}
  for _, summary in ipairs(require('agent-sidecar.threads').stored(root, { limit = threads_read })) do
    local page =
      sidecar.try('agent/thread/read', { threadId = summary.threadId, limit = turns_read })
    for turn in vim.iter(page and page.turns or {}):rev() do
      for item in vim.iter(turn.items):rev() do
        found[#found + 1] = item.type == 'userMessage' and item.text or nil
      end
    end
  end
  loaded[root] = true
  for _, message in ipairs(found) do
    if not vim.list_contains(messages[root], message) then
      table.insert(messages[root], message)
    end
  end
end

--- What is worth keeping of a prompt that shows some text: a mere look back replaces no draft.
--- @param shown string
--- @return string
function History:draft(shown)
  return shown == messages[self.root][self.index] and self.unsent or shown
end

--- A draft that was set aside for a look back can still be called back.
function History:stop_browsing()
  if self.index > 0 and self.unsent ~= '' then
    History.add(self.root, self.unsent)
  end
  self.index, self.unsent = 0, ''
end

--- @async
--- @param direction 1|-1 to an earlier message, or a later one
--- @param shown string what the prompt holds
--- @return string? message nil if there is none that way
function History:browse(direction, shown)
  if shown ~= messages[self.root][self.index] then -- typed or edited, so it must not be lost
    self:stop_browsing()
    self.unsent = shown
  end
  local index = self.index + direction
  if index > #messages[self.root] and not loaded[self.root] then
    load(self.root)
  end
  local message = index == 0 and self.unsent or messages[self.root][index]
  self.index = message and index or self.index
  return message
end

return History
