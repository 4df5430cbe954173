local rig = require('rig')
local test, equal, has, lacks, exec = rig.test, rig.equal, rig.has, rig.lacks, rig.exec

local untrusted = { config = rig.untrusted }

test(
  'it shows machine, folder and the whole command, and y runs it',
  untrusted,
  function(ed, harness)
    harness:play(exec('touch one\ntouch two', { environment_id = 'devbox' }), { say = 'ok' })
    ed:command('Agent ask go')
    local shown = ed:shows('approval', '│ touch one\n│ touch two')
    has(shown, 'Machine devbox\nFolder  ' .. harness.info.environments.devbox)
    has(ed:statusline(), 'agent: 1 approval waiting')
    equal(nil, harness:file('devbox:two'))

    ed:answer('y')
    ed:turns(1)
    equal('', harness:file('devbox:two'))
    equal(nil, harness:file('two'))
    equal(nil, ed:window('approval'))
  end
)

test(
  'approval/accidental: editing and saving go on, and answer nothing',
  untrusted,
  function(ed, harness)
    harness:play(rig.patch('*** Add File: new.txt', '+new'))
    ed:command('edit notes.txt')
    ed:command('Agent ask go')
    ed:type('ibefore ')
    ed:shows('approval', '+new')
    equal('i', ed:mode())
    ed:type('yt!nrx<Esc>yyp')
    ed:command('wall')

    rig.wait('the save', function()
      return harness:file('notes.txt') == 'before yt!nrx\nbefore yt!nrx\n'
    end)
    equal(1, ed:status().approvals)
    equal(nil, harness:file('new.txt'))
  end
)

test('keys that arrive with the cursor answer nothing', untrusted, function(ed, harness)
  harness:play(exec('touch made'), { say = 'ok' })
  ed:command('Agent ask go')
  ed:becomes('approval')
  ed:type(':Agent approval<CR>yty')
  ed:sees('choose')
  equal(1, ed:status().approvals)

  ed:type('n')
  has(ed:turns(1), '⊘ local $ touch made · declined')
  equal(nil, harness:file('made'))
end)

test(
  'several queue, are answered in any order, and a double press answers one',
  untrusted,
  function(ed, harness)
    harness:play(rig.together(exec('touch a'), exec('mkdir b')), { say = 'ok' })
    ed:command('Agent ask go')
    ed:sees('Approval, 1 of 2')
    local first = ed:window('approval'):match('│ ([^\n]*)')
    local second = first == 'touch a' and 'mkdir b' or 'touch a'
    ed:answer(']a')
    ed:shows('approval', '│ ' .. second)
    ed:answer('yy')
    ed:shows('approval', '│ ' .. first)
    ed:answer('n')

    local chat = ed:turns(1)
    has(chat, '✓ local $ ' .. second)
    has(chat, '⊘ local $ ' .. first)
  end
)

test('a reason for declining reaches the model', untrusted, function(ed, harness)
  harness:play(exec('touch made'), { say = 'ok' })
  ed:command('Agent ask go')
  ed:answer('r')
  ed:sees('Tell the model why:')
  ed:type('ask ops first<CR>')
  has(harness:request(2).text, 'ask ops first')
  equal(nil, harness:file('made'))
end)

test('allowing for the thread releases those like it', untrusted, function(ed, harness)
  harness:play(rig.together(exec('mktemp -p .'), exec('mktemp -p .')), { say = 'ok' })
  ed:command('Agent ask go')
  ed:sees('Approval, 1 of 2')
  ed:answer('t')
  ed:turns(1)
  equal(2, #vim.fn.glob(harness:path('tmp.*'), true, true))
  equal(nil, ed:window('approval'))
end)

test('always shows its rule, and holds in the next thread', untrusted, function(ed, harness)
  harness:play(exec('mktemp -p .'), { say = 'ok' }, exec('mktemp -p .'), { say = 'again' })
  ed:command('Agent ask go')
  has(ed:shows('approval', 'always allow: '):match('always allow: [^\n]*'), 'mktemp')
  ed:answer('!')
  ed:turns(1)
  ed:command('Agent new')
  ed:type('go<C-s>')
  ed:shows('chat', 'again')
  equal(2, #vim.fn.glob(harness:path('tmp.*'), true, true))
end)

test('x stops the turn, and withdrawn approvals vanish', untrusted, function(ed, harness)
  harness:play(rig.together(exec('touch a'), exec('mkdir b')))
  ed:command('Agent ask go')
  ed:sees('Approval, 1 of 2')
  ed:answer('x')
  has(ed:turns(1), '── interrupted')
  equal(nil, ed:window('approval'))
  equal(0, ed:status().approvals)
  equal({}, vim.fn.glob(harness:path('[ab]'), true, true))
end)

test(
  'ui/panel-state: one that comes while the panel is closed is announced and kept',
  untrusted,
  function(ed, harness)
    harness:play(
      vim.tbl_extend('error', exec('touch made'), { say = 'let me', hold = 'closed' }),
      { say = 'ok' }
    )
    ed:command('Agent ask go')
    ed:shows('chat', 'go')
    ed:command('Agent toggle')
    ed:sees_no('▌')
    harness:release('closed')
    ed:sees(':Agent approval: local asks')
    equal(1, ed:eval('winnr("$")'))

    ed:command('tabnew')
    ed:answer('y')
    has(ed:turns(1), '▌ go\n\nlet me\n\n✓ local $ touch made')
  end
)

local two_hunks =
  rig.patch('*** Update File: a.txt', '@@', '-line 2', '+two', '@@', '-line 19', '+nineteen')
local with_file = { config = rig.untrusted, files = { ['a.txt'] = rig.numbered(20) } }

test('a hunk of a patch can be skipped', with_file, function(ed, harness)
  harness:play(two_hunks, { say = 'ok' })
  ed:command('Agent ask go')
  ed:point_at('approval', '+two')
  ed:type('-')
  ed:shows('approval', '@@ skipped')
  ed:answer('y')
  ed:turns(1)
  equal(rig.numbered(20, { [19] = 'nineteen' }), harness:file('a.txt'))
end)

test('a patch can be judged in diff mode', with_file, function(ed, harness)
  harness:play(two_hunks, { say = 'ok' })
  ed:command('Agent ask go')
  ed:answer('d')
  ed:sees('proposed · 2 to decide')
  ed:type('ckcrq')
  lacks(ed:shows('approval', '@@ skipped'):match('^.-%+two'), 'skipped')
  equal(rig.numbered(20), harness:file('a.txt'))
  ed:answer('y')
  ed:turns(1)
  equal(rig.numbered(20, { [2] = 'two' }), harness:file('a.txt'))
end)

test('a command too long for the window says so', untrusted, function(ed, harness)
  harness:play(exec(('touch a\n'):rep(80) .. 'touch last'))
  ed:command('Agent ask go')
  ed:sees('scroll for the rest')
  ed:answer('G')
  ed:sees('│ touch last')
end)
