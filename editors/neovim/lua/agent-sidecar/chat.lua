-- The keys and syntax of a chat buffer.
local code_blocks = require('agent-sidecar.code_blocks')
local task = require('agent-sidecar.task')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- @param transcript agent.Transcript
--- @return agent.Block
local function block_at_cursor(transcript)
  local cursor, found = vim.fn.line('.'), transcript.blocks[1]
  for block, row in transcript:positions() do
    if row > cursor then
      break
    elseif block.kind ~= 'footer' and #(block.shown or {}) > 0 then
      found = block
    end
  end
  return found
end

--- @param transcript agent.Transcript
--- @return string
local function turn_at_cursor(transcript)
  return block_at_cursor(transcript).turn_id or task.fail('The cursor is not on a turn.')
end

--- @param transcript agent.Transcript
--- @return string item_id of the user's message at or above the cursor
local function message_at_cursor(transcript)
  local cursor, found = vim.fn.line('.'), nil
  for block, row in transcript:positions() do
    if row <= cursor and block.item and block.item.type == 'userMessage' then
      found = block.item.id
    end
  end
  return found or task.fail('There is no message of yours at or above the cursor.')
end

--- @param transcript agent.Transcript
--- @param wanted agent.Block
local function jump_to(transcript, wanted)
  for block, row in transcript:positions() do
    if block == wanted then
      api.nvim_win_set_cursor(0, { row + (block.shown[1] == '' and 1 or 0), 0 })
    end
  end
end

--- @param transcript agent.Transcript
local function toggle_fold(transcript)
  local block = block_at_cursor(transcript)
  if block.item and block.item.type ~= 'agentMessage' then
    block.unfolded = not block.unfolded
    transcript:touch(block)
    transcript:flush()
    jump_to(transcript, block)
  end
end

--- @param transcript agent.Transcript
--- @param unfolded boolean
local function fold_all(transcript, unfolded)
  for _, block in ipairs(transcript.blocks) do
    block.unfolded = unfolded
    transcript:touch(block)
  end
  transcript:flush()
end

--- @async
--- @param transcript agent.Transcript
local function load_earlier(transcript)
  local oldest = transcript.blocks[2]
  local page = transcript.thread:call('agent/thread/read', { before = oldest.turn_id })
  if transcript.blocks[2] == oldest then
    transcript:prepend(page)
    if api.nvim_get_current_buf() == transcript:buffer() then
      jump_to(transcript, oldest)
    end
  end
end

--- @return string name the target of the link under the cursor, or else the word there
local function name_at_cursor()
  local column = vim.fn.col('.')
  for first, target, after in api.nvim_get_current_line():gmatch('()%[[^][]+%]%(([^)]+)%)()') do
    if first <= column and column < after then
      return (vim.uri_decode(target):gsub('^<(.*)>$', '%1'):gsub('^file://', ''):gsub('#L', ':'))
    end
  end
  local word = vim.fn.expand('<cWORD>')
  return (word:gsub('^[%[(`*"\']+', ''):gsub('[%])`*"\',].*', ''):gsub('[.:;]+$', ''))
end

--- @async
--- @param transcript agent.Transcript
local function open(transcript)
  local block = block_at_cursor(transcript)
  local item = block.item or {}
  if block.kind == 'header' and transcript.more then
    load_earlier(transcript)
  elseif block.kind == 'outcome' then
    require('agent-sidecar.reports').context(block.turn_id)
  elseif item.tool and item.tool.threadId then
    require('agent-sidecar.threads').resume(item.tool.threadId, transcript.thread)
  elseif item.type == 'command' and item.status == 'running' then
    require('agent-sidecar.terminal').open(item.id)
  elseif
    item.type == 'fileChange' and item.status == 'completed' or item.command and item.changes
  then
    require('agent-sidecar.review').open(
      { turnId = block.turn_id },
      vim.tbl_get(item, 'changes', 1)
    )
  elseif item.type == 'agentMessage' then
    require('agent-sidecar.files').open(transcript.thread, name_at_cursor())
  else
    toggle_fold(transcript)
  end
end

--- @param transcript agent.Transcript
--- @return string[] code
--- @return agent.Input? selection of a file that came with the message which it answers
local function code_at_cursor(transcript)
  local wanted, selection = block_at_cursor(transcript), nil
  for block, row in transcript:positions() do
    if block == wanted then
      return code_blocks.at(block, vim.fn.line('.') - row + 1), selection
    elseif block.item and block.item.type == 'userMessage' then
      selection = vim.iter(block.item.input or {}):find(function(input)
        return input.type == 'selection' and input.uri ~= nil
      end)
    end
  end
  return task.fail('The cursor is not on a code block.')
end

--- @param transcript agent.Transcript
--- @param buf integer
function M.attach(transcript, buf)
  local function action(description, body, argument)
    return {
      description,
      function()
        body(transcript, argument)
      end,
    }
  end
  local function jump(_, flags)
    vim.fn.search([[\(\%^\|^\n\)\zs▌]], flags)
  end
  ui.bind(buf, 'chat', {
    open = action('Open the file, terminal, review, subagent or fold here', open),
    fold = action('Fold or unfold', toggle_fold),
    unfold_all = action('Unfold all', fold_all, true),
    fold_all = action('Fold all', fold_all, false),
    next_turn = action('Go to your next message', jump, 'sW'),
    previous_turn = action('Go to your previous message', jump, 'sWb'),
    context = action("Show this turn's settings and timing", function()
      require('agent-sidecar.reports').context(turn_at_cursor(transcript))
    end),
    undo = action("Undo this turn's changes", function()
      local turn_id = turn_at_cursor(transcript)
      task.confirm("Undo this turn's changes?", 'Undo')
      require('agent-sidecar.undo').undo(turn_id)
    end),
    redo = ui.command('Bring back what was last undone', 'redo'),
    rewind = action('Rewind to before your message here', function()
      require('agent-sidecar.undo').rewind(message_at_cursor(transcript))
    end),
    retry = ui.command('Take up the turn that failed or was stopped', 'retry'),
    apply = action('Put this code block into your file', function()
      code_blocks.apply(code_at_cursor(transcript))
    end),
    yank = action('Yank this code block', function()
      vim.fn.setreg(vim.v.register, (code_at_cursor(transcript)), 'l')
      ui.notify('Yanked the code block.')
    end),
    fork = action('Fork the thread after this turn', function()
      require('agent-sidecar.threads').fork(turn_at_cursor(transcript))
    end),
    back = ui.command("Go back from a subagent's thread", 'back'),
    prompt = ui.command('Write a message', 'ask'),
    approval = ui.command('Go to the approval', 'approval'),
    stop = ui.command('Stop the turn', 'stop'),
    close = ui.command('Close the chat', 'toggle'),
  })
  -- Wrapped lines hang after what this matches.
  vim.bo[buf].formatlistpat = [[\v^\s*([-*+▌│┃»●○✓✗■⊘]|\d+[.)]) ]]
  vim.bo[buf].filetype = 'agentchat'
end

--- @param language string
--- @return string? filetype
local function syntax_for(language)
  local filetype = ({ bash = 'sh', shell = 'sh', golang = 'go' })[language] or language
  if #api.nvim_get_runtime_file('syntax/' .. filetype .. '.{vim,lua}', false) == 0 then
    return (vim.filetype.match({ filename = 'code.' .. language }))
  end
  return filetype
end

--- Loads the syntax of each language that a code fence among `lines` names for the first time.
--- Tree-sitter would instead go over the whole chat again for every frame of a stream.
--- @param buf integer
--- @param lines agent.Line[]
function M.highlight_fences(buf, lines)
  for i, line in ipairs(lines) do
    -- The last line may still be growing: "```c" can become "```css".
    local language = i < #lines and type(line) == 'string' and line:match('^%s*```(%w+)%s*$')
    local loaded = language and (vim.b[buf].agent_fences or {})
    if loaded and vim.b[buf].current_syntax and not vim.list_contains(loaded, language) then
      vim.b[buf].agent_fences = vim.list_extend(loaded, { language })
      local filetype = syntax_for(language)
      if filetype and filetype:match('^%w+$') and filetype ~= 'markdown' then
        api.nvim_buf_call(buf, function()
          vim.fn['agent_sidecar#highlight_fence'](language, filetype)
        end)
      end
    end
  end
end

return M
