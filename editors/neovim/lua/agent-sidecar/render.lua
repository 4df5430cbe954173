-- How each block of the chat looks. syntax/agentchat.vim tells these lines from
-- the model's Markdown by their first characters.
local config = require('agent-sidecar.config')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local M = {}

local muted = 'AgentMuted'
local gutter = { '  │ ', muted }
-- How many of the files that it changed a folded item names.
local named_files = 10

--- @type table<string, agent.Chunk>
local marks = {
  running = { '● ', 'AgentRunning' },
  waiting = { '● ', 'AgentWarning' },
  completed = { '✓ ', 'AgentOk' },
  failed = { '✗ ', 'AgentError' },
  interrupted = { '■ ', 'AgentWarning' },
  declined = { '⊘ ', 'AgentWarning' },
}

--- @param out agent.Line[]
--- @param prefix agent.Chunk
--- @param lines string[]
--- @param group? string
local function quote(out, prefix, lines, group)
  for _, line in ipairs(lines) do
    out[#out + 1] = { prefix, { line, group } }
  end
end

--- @param block agent.Block
--- @return integer
local function line_count(block)
  return #block.lines - (block.lines[#block.lines] == '' and 1 or 0)
end

--- Adds a block's text: all of it if unfolded, or else its last lines.
--- @param out agent.Line[]
--- @param block agent.Block
--- @param preview integer
local function folded_text(out, block, preview)
  local last = line_count(block)
  local first = block.unfolded and 1 or math.max(last - preview + 1, 1)
  local hidden = first - 1 + (block.dropped or 0)
  if hidden > 0 and first <= last then
    out[#out + 1] = { gutter, { '… ' .. text.count(hidden, 'earlier line'), muted } }
  elseif hidden > 0 then
    table.insert(out[1] --[[@as agent.Chunk[] ]], { ' · ' .. text.count(hidden, 'line'), muted })
  end
  for i = first, last do
    local line = block.lines[i]
    out[#out + 1] = { gutter, { block.unfolded and line or text.fit(line, 200), muted } }
  end
end

--- The first line of an action: its status, its machine and what it does.
--- @param item agent.Item
--- @param title string
--- @param detail? string
--- @param machine? string
--- @return agent.Chunk[]
local function heading(item, title, detail, machine)
  local line = { marks[item.status] or marks.running }
  machine = machine or item.environmentId
  if machine then
    line[#line + 1] = { machine .. ' ', 'AgentMachine' }
  end
  line[#line + 1] = { title }
  detail = detail or item.status ~= 'completed' and item.status or nil
  line[#line + 1] = detail and { ' · ' .. detail, muted }
  return line
end

--- @param line string of a unified diff
--- @return string? group
function M.diff_group(line)
  return ({ ['+'] = 'AgentAdded', ['-'] = 'AgentRemoved', ['@'] = muted })[line:sub(1, 1)]
end

--- @param change agent.FileChange
--- @return string
function M.change_title(change)
  local verbs = { add = 'Add ', delete = 'Delete ', update = 'Edit ' }
  local title = change.movedFrom and ('Move %s to %s'):format(change.movedFrom, change.path)
    or verbs[change.kind] .. change.path
  if change.binary then
    title = title .. ' (binary)'
  end
  if change.oldMode and change.newMode then
    title = ('%s (mode %s → %s)'):format(title, change.oldMode, change.newMode)
  end
  return title
end

--- Adds the files that a command or a subagent changed: all of them if unfolded, or else the first.
--- @param out agent.Line[]
--- @param block agent.Block
--- @param changes agent.FileChange[]
local function changed_files(out, block, changes)
  local named = block.unfolded and #changes or math.min(#changes, named_files)
  for i = 1, named do
    out[#out + 1] = { gutter, { '→ ' .. M.change_title(changes[i]) } }
  end
  if named < #changes then
    out[#out + 1] = { gutter, { '→ and more', muted } }
  end
end

--- @type table<string, fun(block: agent.Block, item: agent.Item): agent.Line[]>
local items = {}

function items.userMessage(block, item)
  local out, bar = {}, { '▌ ', 'AgentUser' }
  quote(out, bar, block.lines, 'AgentUser')
  for _, input in ipairs(item.input or {}) do
    if input.type ~= 'text' then
      out[#out + 1] = { bar, { '+ ' .. text.attachment(input), muted } }
    end
  end
  return out
end

function items.agentMessage(block)
  return vim.list_slice(block.lines, 1, line_count(block))
end

function items.reasoning(block, item)
  local running = item.status == 'running'
  local title = (block.unfolded and '▾ ' or '▸ ') .. (running and 'Thinking' or 'Thought')
  local out = { { { title, muted } } }
  folded_text(out, block, 0)
  return out
end

function items.compaction(block, item)
  local out = { heading(item, 'Summarise the conversation so far') }
  folded_text(out, block, 0)
  return out
end

function items.undo(block)
  local out = {}
  quote(out, { '┃ ', muted }, block.lines, muted)
  return out
end

function items.command(block, item)
  local command = assert(item.command)
  local script = text.lines(command.line)
  local detail = command.signal
  if command.exitCode and command.exitCode ~= 0 then
    detail = detail or ('exit ' .. command.exitCode)
  elseif item.status == 'completed' and command.durationMs then
    detail = text.duration(command.durationMs)
  end
  if command.detached then
    detail = detail and 'detached, ' .. detail or 'detached'
  end
  local elided = #script > 1 and not block.unfolded
  local out = { heading(item, '$ ' .. (script[1] or '') .. (elided and ' …' or ''), detail) }
  if block.unfolded then
    quote(out, gutter, vim.list_slice(script, 2))
    out[#out + 1] = { gutter, { 'in ' .. text.path(command.cwd), 'AgentMachine' } }
  end
  folded_text(out, block, config.options.preview_lines)
  changed_files(out, block, item.changes or {})
  return out
end

function items.fileChange(block, item)
  local out = {}
  for _, change in ipairs(item.changes or {}) do
    out[#out + 1] =
      vim.list_extend(heading(item, M.change_title(change), nil, change.environmentId), {
        { ' +' .. change.added, 'AgentAdded' },
        { ' -' .. change.removed, 'AgentRemoved' },
      })
    for _, hunk in ipairs(block.unfolded and change.hunks or {}) do
      for _, line in ipairs(text.lines(hunk.diff)) do
        out[#out + 1] = { gutter, { line, M.diff_group(line) } }
      end
    end
  end
  return #out > 0 and out or { heading(item, 'Edit') }
end

function items.toolCall(block, item)
  local out, is_subagent = { heading(item, item.tool.title) }, item.tool.threadId ~= nil
  if block.unfolded then
    quote(out, gutter, text.lines(item.tool.arguments))
  end
  folded_text(out, block, is_subagent and config.options.preview_lines or 0)
  changed_files(out, block, item.changes or {})
  if is_subagent then
    local key = { ui.key('chat', 'open'), 'AgentKey' }
    out[#out + 1] = { gutter, key, { ' opens its thread', muted } }
  end
  return out
end

local step_marks = {
  completed = { '  ✓ ', 'AgentOk' },
  in_progress = { '  ● ', 'AgentRunning' },
  pending = { '  ○ ', muted },
}

function items.plan(block, item)
  local steps, done = {}, 0
  for i, step in ipairs(item.steps or {}) do
    local finished = step.status == 'completed'
    done = done + (finished and 1 or 0)
    steps[i] =
      { step_marks[step.status] or step_marks.pending, { step.step, finished and muted or nil } }
  end
  local progress = { (' · %d of %d done'):format(done, #steps), muted }
  if block.superseded and not block.unfolded then
    return { { { '▸ Plan', muted }, progress } }
  end
  local out = { { { '▾ Plan', 'AgentTitle' }, progress } }
  quote(out, gutter, block.lines, muted)
  return vim.list_extend(out, steps)
end

--- @type table<string, fun(block: agent.Block, transcript: agent.Transcript): agent.Line[]>
local kinds = {}

function kinds.item(block)
  local item = assert(block.item)
  if item.status == 'discarded' then
    return {}
  end
  if block.waiting and item.status == 'running' then
    item = vim.tbl_extend('force', item, { status = 'waiting' })
  end
  local out = (items[item.type] or items.agentMessage)(block, item)
  quote(out, gutter, text.lines(item.error or ''), (marks[item.status] or marks.failed)[2])
  return out
end

function kinds.outcome(block)
  local outcome = assert(block.outcome)
  local summary = '── ' .. outcome.status
  if outcome.timing.totalMs > 0 then
    summary = summary .. ' · ' .. text.duration(outcome.timing.totalMs)
  end
  if outcome.usage.costUsd then
    summary = summary .. ' · ' .. text.dollars(outcome.usage.costUsd)
  end
  local group = outcome.status == 'completed' and muted
    or (marks[outcome.status] or marks.failed)[2]
  local out = { { { summary, group } } }
  quote(out, gutter, text.lines(outcome.error or ''), group)
  return out
end

function kinds.note(block)
  local groups = { [vim.log.levels.WARN] = 'AgentWarning', [vim.log.levels.ERROR] = 'AgentError' }
  local out, group = {}, groups[block.level] or muted
  quote(out, { '┃ ', group }, block.lines, group)
  return out
end

--- @param key string
--- @param meaning string
--- @return agent.Line
local function hint(key, meaning)
  return { { '» ', muted }, { key, 'AgentKey' }, { ' ' .. meaning, muted } }
end

function kinds.header(_, transcript)
  if transcript.more then
    return { hint(ui.key('chat', 'open'), 'here loads earlier turns') }
  elseif transcript.thread.has_turns then
    return {}
  end
  local place = transcript.thread.wants_worktree and 'In a worktree of' or 'In'
  return {
    hint(place, vim.fn.fnamemodify(transcript.thread.root, ':~')),
    hint(
      ui.key('prompt', 'send_insert'),
      'sends, as does ' .. ui.key('prompt', 'send') .. ' in Normal mode'
    ),
    hint('@', 'attaches a file from any machine'),
    hint('$', 'loads a skill'),
    hint('/', 'runs a command'),
    hint(ui.key('prompt', 'help'), 'lists the keys of a window'),
    hint(':Agent resume', 'reopens an earlier thread'),
  }
end

function kinds.footer(_, transcript)
  local out, thread = {}, transcript.thread
  for _, queued in ipairs(thread.queued) do
    local wait = thread:working() and ' · joins at the next step' or ''
    out[#out + 1] = { { '▌ ' .. text.fit(queued.message, 200) .. wait, muted } }
  end
  local retry, state = thread.retry, thread.state
  if retry then
    local plan = ('● Retry %d of %d in %s: %s'):format(
      retry.attempt,
      retry.maxAttempts,
      text.duration(retry.waitMs),
      retry.cause
    )
    out[#out + 1] = { { plan, 'AgentWarning' } }
  end
  if thread.waited_ms then
    local wait = ('● Waiting for the model, %s so far'):format(text.duration(thread.waited_ms))
    out[#out + 1] = { { wait, 'AgentWarning' } }
  end
  if thread.parent then
    return vim.list_extend(out, { hint(ui.key('chat', 'back'), 'goes back from this subagent') })
  end
  if thread.failed and not thread:working() then
    out[#out + 1] = hint(':Agent retry', 'takes up this turn where it failed')
  end
  if state and #state.pending > 0 then
    out[#out + 1] =
      { { '» From the next turn: ' .. text.settings(state.pending), 'AgentWarning' } }
    out[#out + 1] = hint(':Agent continue', 'stops and continues with these settings')
  end
  if state and state.planReady and not thread:working() then
    out[#out + 1] = hint(':Agent execute', 'carries out this plan')
  end
  if thread:worktree() and thread.has_turns and not thread:working() then
    out[#out + 1] = hint(':Agent worktree', "brings this worktree's changes back")
  end
  return out
end

--- @param block? agent.Block
--- @return boolean
local function is_action(block)
  local type = block and block.item and block.item.type
  return type == 'command' or type == 'fileChange' or type == 'toolCall'
end

--- @param block agent.Block
--- @param previous? agent.Block
--- @param transcript agent.Transcript
--- @return agent.Line[]
function M.block(block, previous, transcript)
  local lines = kinds[block.kind](block, transcript)
  local at_top = not previous
    or previous.kind == 'header' and #kinds.header(previous, transcript) == 0
  if #lines > 0 and not at_top and not (is_action(block) and is_action(previous)) then
    table.insert(lines, 1, '')
  end
  -- A last line that is always there gives a following window's cursor somewhere to rest.
  if block.kind == 'footer' then
    lines[#lines + 1] = ''
  end
  return lines
end

return M
