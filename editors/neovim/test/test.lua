-- usage: nvim --clean -l test/test.lua [TEXT]
-- Runs the tests whose name contains TEXT, on the Neovim that runs this file.
local here = vim.fn.fnamemodify(arg[0], ':p:h')
package.path = here .. '/?.lua;' .. package.path
local rig = require('rig')

-- Neovim 0.10 complains when it answers the colour query of an editor that has just quit.
vim.o.eventignore = 'TermRequest'

local passed, failed = 0, 0
for _, file in ipairs(vim.fn.glob(here .. '/*_test.lua', true, true)) do
  rig.tests = {}
  dofile(file)
  for _, test in ipairs(rig.tests) do
    local name = vim.fs.basename(file):gsub('_test.lua$', ': ') .. test.name
    if name:find(arg[1] or '', 1, true) then
      local failure = rig.run(test)
      passed, failed = passed + (failure and 0 or 1), failed + (failure and 1 or 0)
      io.stdout:write(failure and ('FAIL %s\n%s\n'):format(name, failure) or 'ok   ' .. name .. '\n')
      io.stdout:flush()
    end
  end
end
io.stdout:write(('Neovim %s: %d passed, %d failed\n'):format(vim.version(), passed, failed))
os.exit(passed > 0 and failed == 0 and 0 or 1)
