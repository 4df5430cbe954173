local rig = require('rig')
local test, equal, has, patch = rig.test, rig.equal, rig.has, rig.patch

local both = { files = { ['a.txt'] = rig.numbered(20) }, devbox = { ['a.txt'] = rig.numbered(20) } }

local function edit_both(ed, harness)
  harness:play(
    patch('*** Update File: a.txt', '@@', '-line 2', '+two', '@@', '-line 19', '+nineteen'),
    patch('*** Environment ID: devbox', '*** Update File: a.txt', '@@', '-line 3', '@@', '-line 15', '+far'),
    { say = 'ok' }
  )
  ed:command('Agent ask go')
  ed:turns(1)
end

test('hunks are kept and reverted in diff mode, on both machines', both, function(ed, harness)
  edit_both(ed, harness)
  ed:command('Agent review')
  ed:sees('2 to decide')
  equal({ 1, 1 }, ed:eval('[getwinvar(1, "&diff"), getwinvar(2, "&diff")]'))
  equal('two', ed:eval('getline(".")'))
  ed:type('ck')
  ed:sees('1 to decide')
  ed:type('cr')
  ed:sees('line 19 reverted')
  equal(rig.numbered(20, { [2] = 'two' }), harness:file('a.txt'))

  ed:type(']f')
  ed:sees('file 2 of 2')
  ed:type('cr')
  ed:sees('1 to decide')
  equal(rig.numbered(20, { [15] = 'far' }), harness:file('devbox:a.txt'))
  ed:type('cR')
  ed:sees('0 to decide')
  equal(rig.numbered(20), harness:file('devbox:a.txt'))
  ed:type('q')
  ed:sees('── completed')
  equal(1, ed:eval('tabpagenr("$")'))
end)

test('the quickfix list has each hunk, and opens remote files', both, function(ed, harness)
  edit_both(ed, harness)
  ed:command('Agent changes')
  ed:sees('devbox:a.txt|14| + far')
  equal(
    { 'local:a.txt 2', 'local:a.txt 19', 'devbox:a.txt 3', 'devbox:a.txt 14' },
    ed:eval('map(getqflist(), {_, e -> e.module .. " " .. e.lnum})')
  )
  ed:command('clast')
  ed:sees('agent://devbox')
  local name = 'agent://devbox' .. harness:path('devbox:a.txt')
  equal({ name, 'far', 1 }, ed:eval('[@%, getline("."), &modifiable]'))

  ed:command('Agent undo')
  ed:buffer_is(name, rig.numbered(20):sub(1, -2))
end)

test('undo reverts a turn on every machine and keeps later edits', both, function(ed, harness)
  edit_both(ed, harness)
  ed:command('edit a.txt | 10s/.*/mine/ | write')
  ed:sees('B written') -- until then, the write would put the cursor back
  ed:point_at('chat', 'Edit a.txt')
  ed:type('U')
  ed:pick('Undo')
  ed:buffer_is('a.txt', rig.numbered(20, { [10] = 'mine' }):sub(1, -2))
  has(ed:shows('chat', '┃ '):match('┃.*'), 'devbox')
  equal(rig.numbered(20), harness:file('devbox:a.txt'))
end)

test('a revert in an unsaved buffer keeps the typing, and saves nothing', both, function(ed, harness)
  edit_both(ed, harness)
  ed:command('edit a.txt | 10s/.*/mine/')
  ed:command('Agent review')
  ed:sees('2 to decide')
  ed:type('cr')
  ed:buffer_is(harness:path('a.txt'), rig.numbered(20, { [10] = 'mine', [19] = 'nineteen' }):sub(1, -2))
  equal(rig.numbered(20, { [2] = 'two', [19] = 'nineteen' }), harness:file('a.txt'))
end)

test('an edit in the chat opens the review of its own turn', both, function(ed, harness)
  edit_both(ed, harness)
  harness:play(patch('*** Add File: later.txt', '+later'), { say = 'ok' })
  ed:command('Agent ask more')
  ed:turns(2)
  ed:point_at('chat', 'devbox Edit a.txt')
  ed:type('<CR>')
  ed:sees('file 2 of 2')
  ed:sees('devbox Edit a.txt')
end)
