local rig = require('rig')
local test, has = rig.test, rig.has

test('a command file and /trust are offered and sent', {
  files = {
    ['.claude/commands/cut-release.md'] = '---\ndescription: Cuts one\n---\nTag $0',
    ['.codex/hooks.json'] = '{"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "echo no >&2; exit 2"}]}]}}',
  },
}, function(ed, harness)
  harness:play({ say = 'ok' })
  ed:command('Agent')
  ed:becomes('idle')
  ed:type('/cut')
  ed:sees('Cuts one')
  ed:type('<C-n> 1.2<C-s>')
  has(ed:turns(1), 'Until you trust them')
  has(harness:request(1).text, 'Tag 1.2')

  ed:type('/trust<C-s>')
  ed:shows('approval', 'UserPromptSubmit: echo no')
  ed:answer('y')
  ed:turns(2)
  ed:command('Agent ask keep this')
  has(ed:turns(3), 'a hook blocked the message: no')
  ed:shows('prompt', 'keep this')
end)
