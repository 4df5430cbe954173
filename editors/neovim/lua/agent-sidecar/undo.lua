-- Taking back what the agent did: undo, redo and rewind.
local review = require('agent-sidecar.review')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

--- Sends an undo or a redo. Its summary comes as an item of the chat, which may be out of sight.
--- @async
--- @param thread agent.Thread
--- @param method string
--- @param params? table
--- @return agent.Undo
local function request(thread, method, params)
  local undo = thread:call(method, params)
  review.close()
  if not thread.transcript:visible() then
    ui.notify(undo.summary, #undo.conflicts > 0 and vim.log.levels.WARN or nil)
  end
  return undo
end

--- Undoes a turn, and offers the earlier version of each file that is in conflict.
--- @async
--- @param turn_id? string by default, the latest turn
function M.undo(turn_id)
  local thread = threads.current()
  local undo = request(thread, 'agent/turn/undo', { turnId = turn_id })
  local keep, take = 'Keep it as it is', 'Take the earlier version'
  local files = vim.tbl_map(function(conflict)
    return { environmentId = conflict.environmentId, uri = conflict.uri }
  end, undo.conflicts)
  for i, file in ipairs(files) do
    local name = file.environmentId .. ':' .. text.path(file.uri)
    local question = ('%s was not undone: %s'):format(name, undo.conflicts[i].reason)
    local take_rest = ('Take those of all %d files that are left'):format(#files - i + 1)
    local answer = task.pick(question, { keep, take, i < #files and take_rest or nil }, tostring)
    if answer == take then
      request(thread, 'agent/turn/undo', { turnId = undo.turnId, overwrite = { file } })
    elseif answer == take_rest then
      local rest = vim.list_slice(files, i)
      request(thread, 'agent/turn/undo', { turnId = undo.turnId, overwrite = rest })
      return
    end
  end
end

--- @async
function M.redo()
  request(threads.current(), 'agent/turn/redo')
end

--- @async
--- @param thread agent.Thread
--- @return string item_id
local function pick_message(thread)
  local messages = vim
    .iter(thread.transcript.blocks)
    :filter(function(block)
      return vim.tbl_get(block, 'item', 'type') == 'userMessage'
    end)
    :rev()
    :totable()
  if #messages == 0 then
    task.fail('This thread has no message to rewind to.')
  end
  return task.pick('Rewind to before', messages, function(block)
    return text.fit(table.concat(block.lines, ' '), 100)
  end).item.id
end

--- Returns the files and the conversation to before a message, and puts that in the prompt.
--- @async
--- @param item_id? string of the message; by default the user picks one
function M.rewind(item_id)
  local thread = threads.current()
  item_id = item_id or pick_message(thread)
  task.confirm("Drop this message and all after it, and undo the agent's changes since?", 'Rewind')
  local rewound, err = thread:try('agent/thread/rewind', { itemId = item_id })
  review.close()
  if err and vim.tbl_get(err, 'data', 'kind') == 'conflict' then
    return require('agent-sidecar.panel').open() -- the chat says which files stood in the way
  elseif err then
    error(err)
  end
  local words, attachments = {}, {}
  for _, input in ipairs(rewound.input) do
    if input.type == 'text' then
      words[#words + 1] = input.text
    else
      attachments[#attachments + 1] = input
    end
  end
  thread:load(rewound)
  thread.prompt:restore(table.concat(words, '\n'), attachments)
  require('agent-sidecar.panel').focus_prompt()
end

return M
