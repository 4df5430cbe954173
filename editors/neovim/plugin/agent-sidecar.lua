if vim.g.loaded_agent_sidecar then
  return
end
vim.g.loaded_agent_sidecar = true

if vim.fn.has('nvim-0.10') == 0 then
  vim.notify('agent-sidecar needs Neovim 0.10 or later', vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command('Agent', function(args)
  require('agent-sidecar.commands').run(args)
end, {
  nargs = '*',
  range = true,
  desc = 'Talk to the coding agent',
  complete = function(lead, line, column)
    return require('agent-sidecar.commands').complete(lead, line:sub(1, column))
  end,
})

local plugs = 'toggle ask approval stop new resume model mode env review terminal execute continue '
  .. 'edit hunks keep revert machines'
for name in plugs:gmatch('%S+') do
  vim.keymap.set('n', ('<Plug>(agent-%s)'):format(name), ('<Cmd>Agent %s<CR>'):format(name))
end
vim.keymap.set('x', '<Plug>(agent-ask)', ':Agent ask<CR>', { silent = true })
vim.keymap.set('x', '<Plug>(agent-edit)', ':Agent edit<CR>', { silent = true })

local group = vim.api.nvim_create_augroup('agent-sidecar.plugin', {})

vim.api.nvim_create_autocmd({ 'BufReadCmd', 'BufWriteCmd' }, {
  group = group,
  pattern = 'agent://*',
  nested = true,
  desc = "Read or write a file on one of the agent's machines",
  callback = function(event)
    local remote = require('agent-sidecar.remote')
    if event.event == 'BufReadCmd' then
      remote.read(event.buf)
    else
      remote.write(event.buf, event.match)
    end
  end,
})

vim.api.nvim_create_autocmd('SessionLoadPost', {
  group = group,
  desc = "Bring the agent's panel back to life",
  callback = function()
    require('agent-sidecar.session').loaded()
  end,
})
