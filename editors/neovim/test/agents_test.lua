local rig = require('rig')
local test, equal, has, lacks, exec = rig.test, rig.equal, rig.has, rig.lacks, rig.exec

local function commit_all(folder)
  local script = 'git init -q; git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm first'
  local options = { cwd = folder, env = { GIT_CONFIG_GLOBAL = '/dev/null' } }
  equal(0, vim.system({ 'sh', '-ec', script }, options):wait().code)
end

local function question(title)
  return { tool = 'ask_user', arguments = { question = title, options = { 'Red', 'Green' } } }
end

test('a question takes a number, own words or a skip', {}, function(ed, harness)
  harness:play(question('Roof?'), question('Door?'), question('Wall?'), { say = 'ok' })
  ed:setup({ approval_delay = 0 })
  ed:command('Agent ask paint')
  has(ed:shows('approval', 'Roof?'), ' 1  Red\n 2  Green\n r  answer in your own words\n n  skip')
  ed:answer('y')
  ed:sees('Press the number')
  ed:type('2')
  ed:shows('approval', 'Door?')
  ed:answer('r')
  ed:sees('Your answer:')
  ed:type('Blue<CR>')
  ed:shows('approval', 'Wall?')
  ed:answer('n')
  ed:turns(1)
  local results = harness:request(4).results
  equal({ 'The user answered: Green', 'The user answered: Blue' }, { results[1], results[2] })
  has(results[3], 'no answer')
end)

test('a subagent asks by name, is looked into, and shows its changes', {
  config = rig.untrusted,
}, function(ed, harness)
  local spawn = { tool = 'spawn_agent', arguments = { task_name = 'maker', message = 'Make a file.' } }
  harness:play(
    rig.together(spawn, { tool = 'wait_agent', raw_arguments = '{}' }),
    exec('echo inner > made'),
    { say = 'I made it.' },
    { say = 'All done.' }
  )
  ed:setup({ approval_delay = 0 })
  ed:command('Agent ask delegate')
  ed:shows('approval', 'Subagent maker: Run this command')
  ed:point_at('chat', 'Subagent maker: $ echo inner')
  ed:type('<CR>')
  has(ed:shows('chat', '<BS> goes back'), 'Make a file.')
  ed:answer('y')
  has(ed:turns(1), 'I made it.')

  ed:point_at('chat', 'I made it.')
  ed:type('<BS>')
  has(ed:shows('chat', 'All done.'), '✓ Subagent maker\n  │ I made it.\n  │ → Add made\n')
  ed:point_at('chat', 'Subagent maker')
  ed:type('<CR>')
  ed:shows('chat', '✓ local $ echo inner')
  ed:command('Agent back')
  lacks(ed:shows('chat', 'All done.'), '┃')
end)

test("a worktree has the thread's links and hunks, and its changes come back", {
  files = { ['a.txt'] = 'old\n' },
}, function(ed, harness)
  ed:command('edit a.txt | Agent worktree')
  ed:sees('a worktree needs a git repository')
  commit_all(harness:path(''))
  harness:play(rig.patch('*** Update File: a.txt', '@@', '-old', '+new'), { say = 'See a.txt:1' })
  ed:command('Agent worktree')
  ed:sees('local/ worktree New thread')
  ed:shows('chat', 'In a worktree of ')
  ed:type('go<C-s>')
  has(ed:turns(1), ":Agent worktree brings this worktree's changes back")
  equal('old\n', harness:file('a.txt'))
  ed:command('wincmd h | Agent edit shout')
  ed:shows('chat', 'This thread works in a worktree.')

  ed:command('set autochdir')
  ed:point_at('chat', 'a.txt:1')
  ed:type('<CR>')
  ed:sees('ck keep')
  has(ed:eval('expand("%:p")'), '/worktrees/')
  equal('new', ed:eval('getline(1)'))
  ed:command('Agent worktree')
  ed:turns(2)
  ed:buffer_is(harness:path('a.txt'), 'new')
  ed:command('Agent changes')
  ed:sees('+ new')
  equal(harness:path('a.txt'), ed:eval('fnamemodify(bufname(getqflist()[0].bufnr), ":p")'))
end)

test('/review puts findings in the quickfix list, which opens a remote file', {
  devbox = { ['a.txt'] = 'one\ntwo\n' },
}, function(ed, harness)
  commit_all(harness:path('devbox:'))
  local finding =
    { title = 'Off by one', body = 'It\ncounts.', priority = 1, path = 'a.txt', startLine = 2, endLine = 2 }
  harness:play({ say = vim.json.encode({ summary = 'One fault.', findings = { finding } }) })
  ed:command('Agent')
  ed:type('/review commit HEAD on devbox the counting<C-s>')
  has(ed:shows('chat', '1 finding in the quickfix list'), 'Review the commit HEAD on devbox. the counting')
  equal('P1 Off by one: It counts.', ed:eval('getqflist()[0].text'))
  ed:type('/findings<C-s>')
  ed:sees('devbox:a.txt|2')
  ed:type('<CR>')
  local name = 'agent://devbox' .. harness:path('devbox:a.txt')
  ed:buffer_is(name, 'one\ntwo')
  equal({ name, 2 }, ed:eval('[@%, line(".")]'))
end)

test('a fetch asks with its address', {}, function(ed, harness)
  harness:play({ tool = 'web_fetch', arguments = { url = harness.info.modelUrl .. '/page' } }, { say = 'ok' })
  ed:setup({ approval_delay = 0 })
  ed:command('Agent ask read it')
  has(ed:shows('approval', '│ ' .. harness.info.modelUrl .. '/page'), 'Machine local')
  ed:answer('n')
  has(ed:turns(1), '⊘')
end)
