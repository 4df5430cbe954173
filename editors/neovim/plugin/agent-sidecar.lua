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

local plugs = 'toggle ask approval stop new resume model mode env review terminal execute continue'
for name in plugs:gmatch('%S+') do
  vim.keymap.set('n', ('<Plug>(agent-%s)'):format(name), ('<Cmd>Agent %s<CR>'):format(name))
end
vim.keymap.set('x', '<Plug>(agent-ask)', ':Agent ask<CR>', { silent = true })

vim.api.nvim_create_autocmd('BufReadCmd', {
  group = vim.api.nvim_create_augroup('agent-sidecar.remote', {}),
  pattern = 'agent://*',
  desc = "Read a file on one of the agent's machines",
  callback = function(event)
    require('agent-sidecar.files').read_remote(event.buf)
  end,
})
