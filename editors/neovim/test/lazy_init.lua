-- An init.lua with the README's snippets for lazy.nvim and the status line.
-- $LAZY_NVIM names a checkout of lazy.nvim. Without one, a stand-in does what its manual
-- says of `init`, `cmd`, `event`, `opts` and `config`.
local plugin = vim.fn.fnamemodify(debug.getinfo(1, 'S').source:sub(2), ':p:h:h')
local readme = table.concat(vim.fn.readfile(plugin .. '/README.md'), '\n')
local spec = assert(loadstring('return ' .. readme:match('With lazy.nvim[^\n]*%s+```lua\n(.-)```')))()
spec.url, spec.build, spec.dir = nil, nil, vim.fn.fnamemodify(plugin, ':h:h')
spec.opts.width = 55

local function stand_in()
  vim.go.loadplugins = false
  local group = vim.api.nvim_create_augroup('stand-in', {})
  local function load()
    vim.api.nvim_del_user_command(spec.cmd)
    vim.api.nvim_del_augroup_by_id(group)
    vim.opt.runtimepath:append(spec.dir)
    spec.config(spec, spec.opts)
  end
  vim.api.nvim_create_user_command(spec.cmd, function(call)
    load()
    vim.cmd({ cmd = spec.cmd, args = call.fargs })
  end, { nargs = '*' })
  for _, trigger in ipairs(spec.event) do
    local name, pattern = unpack(vim.split(trigger, ' '))
    vim.api.nvim_create_autocmd(name, {
      group = group,
      pattern = pattern,
      callback = function(event)
        load()
        vim.api.nvim_exec_autocmds(name, { buffer = event.buf })
      end,
    })
  end
  spec.init(spec)
end

if vim.env.LAZY_NVIM then
  vim.go.loadplugins = true
  vim.opt.runtimepath:prepend(vim.env.LAZY_NVIM)
  local scratch = vim.fn.stdpath('state')
  require('lazy').setup(
    { spec },
    { root = scratch .. '/lazy', lockfile = scratch .. '/lock', install = { missing = false } }
  )
else
  stand_in()
end
assert(loadstring(readme:match('\n(vim.o.statusline = [^\n]*)')))()
