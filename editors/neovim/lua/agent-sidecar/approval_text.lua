-- How an approval, or a question of the model's, reads.
local render = require('agent-sidecar.render')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local M = {}

M.choices = {
  { action = 'accept', decision = 'accept', label = 'allow once' },
  { action = 'accept_for_thread', decision = 'acceptForThread', label = 'allow for this thread' },
  { action = 'accept_always', decision = 'acceptAlways', label = 'always allow' },
  { action = 'decline', decision = 'decline', label = 'decline' },
  { action = 'decline_with_reason', decision = 'decline', label = 'decline with a reason' },
  { action = 'cancel', decision = 'cancel', label = 'decline and stop the turn' },
}

--- @param key string
--- @param label string
--- @return agent.Chunk[]
local function key_line(key, label)
  return { { ' ' .. key .. '  ', 'AgentKey' }, { label } }
end

--- @param out agent.Line[]
--- @param options string[]
--- @return agent.Line[]
local function add_answers(out, options)
  for i, option in ipairs(options) do
    out[#out + 1] = key_line(tostring(i), option)
  end
  return vim.list_extend(out, {
    key_line(ui.key('approval', 'decline_with_reason'), 'answer in your own words'),
    key_line(ui.key('approval', 'decline'), 'skip, and let the model decide'),
    key_line(ui.key('approval', 'cancel'), 'stop the turn'),
  })
end

--- @param question agent.Question
--- @param cramped boolean whether to lead with the main keys, and leave out a patch's context
--- @return agent.Line[]
function M.describe(question, cramped)
  local approval = question.approval
  local out = { { { approval.title, 'AgentTitle' } } }
  if cramped and not approval.options then
    table.insert(out, 1, {
      { ' ' .. ui.key('approval', 'accept'), 'AgentKey' },
      { ' allow  ' },
      { ui.key('approval', 'decline'), 'AgentKey' },
      { ' decline  ' },
      { ui.key('approval', approval.changes and 'diff' or 'help'), 'AgentKey' },
      { approval.changes and ' compare' or ' keys' },
    })
  end
  local function field(name, value, group)
    for i, line in ipairs(text.lines(value or '')) do
      out[#out + 1] = { { ('%-8s'):format(i == 1 and name or ''), 'AgentMuted' }, { line, group } }
    end
  end
  local thread = threads.find(approval.threadId)
  field('Thread', thread and thread ~= threads.current() and thread.state.title or nil)
  if approval.options then
    return add_answers(out, approval.options)
  end
  field('Machine', approval.environmentId, 'AgentMachine')
  field('Folder', approval.cwd and text.path(approval.cwd))

  -- The bar keeps a command from passing itself off as the lines around it.
  local bar = { '│ ', 'AgentMuted' }
  for _, line in ipairs(text.lines(approval.command or '')) do
    out[#out + 1] = { bar, { line } }
  end
  question.hunk_at = {}
  for _, change in ipairs(approval.changes or {}) do
    out[#out + 1] =
      { { change.environmentId .. ' ', 'AgentMachine' }, { render.change_title(change) } }
    for _, hunk in ipairs(change.hunks) do
      local skipped = hunk.state == 'reverted'
      for i, line in ipairs(text.lines(hunk.diff)) do
        local note = i == 1 and skipped and { ' skipped', 'AgentWarning' } or nil
        if not (cramped and vim.startswith(line, ' ')) then
          out[#out + 1] =
            { bar, { line, skipped and 'AgentMuted' or render.diff_group(line) }, note }
          question.hunk_at[#out] = hunk
        end
      end
    end
  end

  -- Last, since the model's words must not push what it asks for out of sight.
  field('Why', approval.reason)

  local function key(action, label)
    out[#out + 1] = key_line(ui.key('approval', action), label)
  end
  for _, choice in ipairs(M.choices) do
    if vim.list_contains(approval.choices, choice.decision) then
      local rule = choice.decision == 'acceptAlways' and approval.rule
      key(choice.action, rule and choice.label .. ': ' .. rule or choice.label)
    end
  end
  if approval.changes then
    key('diff', ('compare side by side (%s skips a hunk)'):format(ui.key('approval', 'skip_hunk')))
  end
  return out
end

return M
