-- The menu that follows @, $ and / in the prompt.
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')

local api = vim.api
local M = {}

--- @return string? mention that ends at the cursor
local function mention_at_cursor()
  local before = api.nvim_get_current_line():sub(1, api.nvim_win_get_cursor(0)[2])
  local command = vim.fn.line('.') == 1 and before:match('^/[^%s/]*$')
  return command or (' ' .. before):match('[%s(]([@$]%S*)$')
end

--- Lists the commands that are sent as a message, such as skills and /trust.
--- @async
--- @param thread agent.Thread
--- @return { name: string, description: string, argumentHint: string? }[]
function M.sidecar_commands(thread)
  return (thread:try('agent/skill/list') or { commands = {} }).commands
end

--- @async
--- @param thread agent.Thread
--- @param mention string
--- @return table[] items for complete(), already filtered
local function candidates(thread, mention)
  local query = mention:sub(2)
  if vim.startswith(mention, '/') then
    local commands = require('agent-sidecar.commands')
    local items = vim.tbl_map(function(name)
      return { word = '/' .. name }
    end, commands.complete(query, ''))
    for _, command in ipairs(thread.connected and M.sidecar_commands(thread) or {}) do
      if vim.startswith(command.name, query) and not commands.subcommands[command.name] then
        local about = vim.trim((command.argumentHint or '') .. ' ' .. command.description)
        table.insert(items, { word = '/' .. command.name, menu = text.fit(about, 40) })
      end
    end
    return items
  elseif vim.startswith(mention, '@') then
    local found = thread:try('agent/file/search', { query = query }) or { files = {} }
    return vim.tbl_map(function(file)
      return { word = '@' .. file.mention, menu = file.environmentId, equal = 1 }
    end, found.files)
  end
  local skills = (thread:try('agent/skill/list') or { skills = {} }).skills
  return vim.tbl_map(function(skill)
    return { word = '$' .. skill.name, menu = text.fit(skill.description, 40), equal = 1 }
  end, query == '' and skills or vim.fn.matchfuzzy(skills, query, { key = 'name' }))
end

--- @param thread agent.Thread
--- @param buf integer
function M.attach(thread, buf)
  local offered, users_completeopt

  --- @async
  local function offer()
    local mention = mention_at_cursor()
    local chosen = vim.fn.complete_info({ 'selected' }).selected >= 0
    if chosen or mention == offered or vim.b.agent_recalled == vim.b.changedtick then
      offered = mention
      return
    end
    offered = mention
    local items = mention
      and (thread.connected or mention:find('^/'))
      and candidates(thread, mention)
    local typing = api.nvim_get_current_buf() == buf and api.nvim_get_mode().mode:match('^i')
    if items and typing and mention == mention_at_cursor() then
      -- Without noselect the first match would replace what is being typed.
      -- The option is global before Neovim 0.11.
      users_completeopt = users_completeopt or vim.go.completeopt
      vim.go.completeopt = 'menuone,noselect'
      vim.fn.complete(vim.fn.col('.') - #mention, items)
    end
  end

  api.nvim_create_autocmd({ 'TextChangedI', 'TextChangedP' }, {
    buffer = buf,
    callback = function()
      task.run(offer)
    end,
  })
  api.nvim_create_autocmd({ 'InsertLeave', 'BufLeave' }, {
    buffer = buf,
    callback = function()
      vim.go.completeopt = users_completeopt or vim.go.completeopt
      offered, users_completeopt = nil, nil
    end,
  })
  -- Keeps blink.cmp from opening a second menu.
  vim.b[buf].completion = false
end

return M
