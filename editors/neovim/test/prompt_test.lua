local rig = require('rig')
local test, equal, has, lacks = rig.test, rig.equal, rig.has, rig.lacks

test('@ completes files on any machine', {
  files = { ['src/parser.go'] = 'local parser\n' },
  devbox = { ['deploy.yml'] = 'remote recipe\n' },
}, function(ed, harness)
  harness:play({ say = 'ok' })
  ed:command('Agent')
  ed:becomes('idle')
  ed:type('see @pars')
  ed:sees('@src/parser.go')
  equal('see @pars', ed:window('prompt'))
  ed:type('<C-n> and @devbox:dep')
  ed:sees('@devbox:deploy.yml')
  ed:type('<C-n><C-s>')

  has(ed:turns(1), '▌ see @src/parser.go and @devbox:deploy.yml')
  has(harness:request(1).text, 'local parser')
  has(harness:request(1).text, 'remote recipe')
  ed:type('<Esc>')
  ed:until_("the user's completeopt", function()
    return vim.o.completeopt == vim.api.nvim_get_option_info2('completeopt', {}).default
  end)
end)

local skill = '---\nname: release\ndescription: Cut a release\n---\nTag it twice.\n'

test(
  '$ completes skills, which are also listed',
  { home = { ['skills/release/SKILL.md'] = skill } },
  function(ed, harness)
    harness:play({ say = 'ok' })
    ed:command('Agent')
    ed:becomes('idle')
    ed:type('run $rl')
    ed:sees('Cut a release')
    ed:type('<C-n><C-s>')
    has(ed:turns(1), '▌ run $release')
    has(harness:request(1).text, 'Tag it twice.')

    ed:command('Agent skills')
    ed:pick('$release  local  Cut a release')
    ed:shows('prompt', '$release ')
  end
)

test(
  'a range is sent with its file and lines',
  { files = { ['a.txt'] = rig.numbered(5) } },
  function(ed, harness)
    harness:play({ say = 'ok' }, { say = 'ok' })
    ed:command('edit a.txt')
    ed:command('2,3Agent ask why  "this" | that?')
    has(ed:turns(1), '▌ why  "this" | that?\n▌ + a.txt:2-3')
    has(harness:request(1).text, 'line 2\nline 3')
    lacks(harness:request(1).text, 'line 5')
    equal('a.txt', ed:eval('@%'))

    ed:command('xmap gA <Plug>(agent-ask)')
    ed:type('GVgA')
    ed:sees('+ a.txt:5-5')
    ed:type('and this<C-s>')
    has(harness:request(2).text, 'line 5')
  end
)

test(
  'files, images and diagnostics can be attached',
  { files = { ['a b.txt'] = 'whole file\n' } },
  function(ed, harness)
    local png =
      'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='
    local file = assert(io.open(harness:path('dot.png'), 'wb'))
    file:write(vim.base64.decode(png))
    file:close()
    harness:play({ say = 'ok' })
    ed:command([[edit a\ b.txt]])
    ed:command(
      "lua vim.diagnostic.set(vim.api.nvim_create_namespace('x'), 0, {{lnum=0, col=0, message='too whole'}})"
    )
    ed:command('Agent diagnostics')
    ed:command([[Agent attach a\ b.txt]])
    ed:command('Agent attach dot.png')
    ed:type('look<C-s>')

    has(ed:turns(1), '▌ look\n▌ + 1 diagnostic\n▌ + a b.txt\n▌ + dot.png')
    local request = harness:request(1)
    has(request.text, 'too whole')
    has(request.text, 'whole file')
    has(vim.inspect(request.body), png)
  end
)

test(
  'ui/draft: each thread keeps its draft, also when Neovim restarts',
  {},
  function(ed, harness, start_editor)
    harness:play({ say = 'ok' })
    ed:command('Agent')
    ed:type('first thread<C-s>')
    ed:turns(1)
    ed:type('draft one<CR>continued')
    ed:command('Agent new')
    ed:sees('New thread')
    equal('', ed:window('prompt'))
    ed:type('draft two')
    ed:command('Agent resume last')
    ed:shows('prompt', 'draft one\ncontinued')
    ed:type('GA!')
    ed:quit()

    ed = start_editor()
    ed:command('Agent')
    equal('draft two', ed:shows('prompt', 'draft'))
    ed:command('Agent resume last')
    equal('draft one\ncontinued!', ed:shows('prompt', 'draft one'))
  end
)

test('a refused message goes back to the prompt', { no_model = true }, function(ed)
  ed:command('Agent')
  ed:sees('no model')
  ed:type('my words<C-s>')
  lacks(ed:shows('chat', ':Agent model picks a model'), 'my words')
  equal('my words', ed:window('prompt'))
end)

test('wiping its buffers loses neither the chat nor the draft', {}, function(ed, harness)
  harness:play({ say = 'an answer' })
  ed:command('Agent')
  ed:type('go<C-s>')
  ed:turns(1)
  ed:type('unsent')
  ed:command('2,$bwipeout!')
  ed:sees_no('an answer')
  ed:command('Agent')
  ed:shows('chat', 'an answer')
  equal('unsent', ed:window('prompt'))
end)
