local rig = require('rig')
local test, equal = rig.test, rig.equal

local init = vim.fn.fnamemodify(arg[0], ':p:h') .. '/lazy_init.lua'
local lazily = { bare = true, arguments = { '-u', init } }
local scenario = { editor = lazily, devbox = { ['a.txt'] = 'far text\n' } }

test("the README's snippet loads on :Agent, a session or a remote file", scenario, function(ed, harness, start_editor)
  ed:sees('[No Name]')
  equal(
    { '', 0, '' },
    ed:eval([[ [v:errmsg, exists('g:loaded_agent_sidecar'), v:lua.require'agent-sidecar'.statusline()] ]])
  )
  harness:play({ say = 'remembered' })
  ed:command('Agent ask go')
  ed:turns(1)
  ed:sees('agent: idle')
  equal(55, ed:eval('winwidth(2)'))
  ed:command('mksession')
  ed:leave()

  ed = start_editor({ bare = true, arguments = { '-u', init, '-S' } })
  ed:shows('chat', 'remembered')
  equal(3, ed:eval('winnr("$")'))

  ed = start_editor(lazily)
  ed:command('edit agent://devbox/./a.txt')
  ed:sees('far text')
end)
