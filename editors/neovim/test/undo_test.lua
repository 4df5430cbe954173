local rig = require('rig')
local test, equal, has, lacks, patch = rig.test, rig.equal, rig.has, rig.lacks, rig.patch

local scenario = { files = { ['notes.txt'] = 'mine\n', ['run.sh'] = 'true\n' }, devbox = { ['a.txt'] = 'one\n' } }

local function edit(ed, harness, turn, from, to)
  harness:play(
    patch('*** Environment ID: devbox', '*** Update File: a.txt', '@@', '-' .. from, '+' .. to),
    { say = 'ok' }
  )
  ed:command('Agent ask make it ' .. to)
  ed:turns(turn)
end

local becomes = rig.becomes

test('it and redo stay in the chat, also after a restart', scenario, function(ed, harness, start_editor)
  edit(ed, harness, 1, 'one', 'two')
  ed:command('Agent undo')
  ed:shows('chat', '┃ Reverted')
  equal('one\n', harness:file('devbox:a.txt'))
  ed:point_at('chat', 'Edit a.txt')
  ed:type('<C-r>')
  ed:shows('chat', '┃ Restored')
  equal('two\n', harness:file('devbox:a.txt'))

  ed:leave()
  local again = start_editor()
  again:command('Agent resume last')
  has(again:shows('chat', '┃ Restored'), '┃ Reverted')
  again:turns(1)
end)

test('a conflict offers the earlier version', scenario, function(ed, harness)
  edit(ed, harness, 1, 'one', 'two')
  vim.fn.writefile({ 'mine' }, harness:path('devbox:a.txt'))
  ed:command('Agent undo')
  ed:sees('was not undone')
  equal('mine\n', harness:file('devbox:a.txt'))
  ed:pick('Take the earlier version')
  becomes(harness, 'devbox:a.txt', 'one\n')
end)

test('the earlier versions of several files are taken at once', scenario, function(ed, harness)
  harness:play(rig.exec('for f in new notes.txt run.sh; do echo agent > $f; done'), { say = 'ok' })
  ed:command('Agent ask go')
  ed:turns(1)
  for _, name in ipairs({ 'new', 'notes.txt', 'run.sh' }) do
    vim.fn.writefile({ 'later' }, harness:path(name))
  end
  ed:command('Agent undo')
  ed:sees('all 3 files')
  ed:pick('Keep it as it is')
  ed:sees('all 2 files')
  ed:pick('all 2 files')
  becomes(harness, 'notes.txt', 'mine\n')
  becomes(harness, 'run.sh', 'true\n')
  equal('later\n', harness:file('new'))
end)

test('a command names its files, which are reviewed and undone', scenario, function(ed, harness)
  local script = [[rm notes.txt; chmod 755 run.sh; printf '\0\1' > blob; head -c 70000000 /dev/zero > huge]]
  harness:play(rig.exec(script .. '; mkdir empty'), { say = 'ok' })
  ed:command('Agent ask go')
  local chat = ed:turns(1)
  has(chat, '→ Add blob (binary)')
  has(chat, '→ Edit run.sh (mode 644 → 755)')
  ed:point_at('chat', '→ Delete notes.txt')
  ed:type('<CR>')
  ed:sees('file 1 of 3')
  ed:sees('This file is not text')
  ed:sees('1 not covered')
  has(ed:eval('getqflist()[-2].text'), 'local:empty: the folder was made')
  has(ed:eval('getqflist()[-1].text'), 'local:huge is not covered, because')
  ed:command('Agent undo')
  becomes(harness, 'notes.txt', 'mine\n')
end)

test('the whole thread is reviewed as one', scenario, function(ed, harness)
  edit(ed, harness, 1, 'one', 'two')
  edit(ed, harness, 2, 'two', 'three')
  ed:command('Agent review all')
  ed:sees('file 1 of 1')
  equal({ 'one', 'three' }, ed:eval('map([1, 2], {_, w -> getbufline(winbufnr(w), 1)[0]})'))
  ed:type('cr')
  becomes(harness, 'devbox:a.txt', 'one\n')
end)

test('rewind gives a message back with its attachments', scenario, function(ed, harness)
  edit(ed, harness, 1, 'one', 'two')
  harness:play(patch('*** Add File: later.txt', '+later'), { say = 'ok' })
  ed:command('Agent attach notes.txt')
  ed:sees('+ notes.txt')
  ed:type('add a file<C-s>')
  ed:turns(2)
  ed:point_at('chat', 'Add later.txt')
  ed:type('gR')
  ed:pick('Rewind')
  ed:shows('prompt', 'add a file')
  lacks(ed:turns(1), 'add a file')
  ed:sees('+ notes.txt')
  equal(nil, harness:file('later.txt'))

  ed:command('Agent rewind')
  ed:pick('make it two')
  ed:pick('Rewind')
  ed:shows('prompt', 'make it two')
  equal('one\n', harness:file('devbox:a.txt'))
end)
