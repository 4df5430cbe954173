local rig = require('rig')
local test, equal, has, lacks = rig.test, rig.equal, rig.has, rig.lacks

test('nothing loads, starts or is mapped before the first command', {}, function(ed)
  equal(
    { modules = {}, keys = {} },
    ed:lua(function()
      return {
        modules = vim.tbl_filter(function(name)
          return name:find('^agent')
        end, vim.tbl_keys(package.loaded)),
        keys = vim.tbl_filter(function(map)
          return (map.rhs or ''):find('Agent') and not map.lhs:find('^<Plug>')
        end, vim.api.nvim_get_keymap('')),
      }
    end)
  )
  equal('', ed:statusline())
  equal(
    { 'redo', 'rename', 'restart', 'resume', 'retry', 'revert', 'review', 'rewind' },
    ed:eval('getcompletion("Agent re", "cmdline")')
  )
  equal(nil, ed:sidecar_pid())

  ed:command('nmap Q <Plug>(agent-toggle)')
  ed:type('Q')
  ed:becomes('idle')
  equal({ 'devbox' }, ed:eval('getcompletion("Agent env local d", "cmdline")'))
end)

test('a wrong command or option is named', {}, function(ed)
  for command, message in pairs({
    ['Agent frob'] = ':Agent frob is not a command',
    ['Agent undo 3'] = ':Agent undo has too many arguments',
    ['1Agent stop'] = ':Agent stop takes no range',
  }) do
    ed:command(command)
    ed:sees(message)
  end
  for message, options in pairs({
    ['there is no option widht'] = { widht = 3 },
    ['cmd must be a table, not a string'] = { cmd = 'agent-sidecar' },
    ['there is no option keys.chat.quit'] = { keys = { chat = { quit = 'q' } } },
    ['keys.chat.close must be a key, a list of keys or false'] = { keys = { chat = { close = 1 } } },
    ['tools.x needs a description and a run function'] = { tools = { x = { description = '' } } },
  }) do
    has(select(2, pcall(ed.setup, ed, options)), message)
  end
end)

test('options move the panel and change its keys', {}, function(ed, harness)
  harness:play({ say = 'ok' })
  ed:setup({
    side = 'left',
    width = 50,
    keys = { prompt = { send_insert = '<CR>', close = false } },
  })
  ed:command('Agent')
  ed:type('go<CR>')
  ed:turns(1)
  equal({ 1, 50, '' }, ed:eval('[win_screenpos(0)[1], winwidth(0), maparg("q", "n")]'))
  ed:type('<Esc>g?')
  ed:sees('<CR>       Send, in Insert mode')
end)

test('User autocommands follow a turn', { config = rig.untrusted }, function(ed, harness)
  harness:play(rig.patch('*** Add File: new.txt', '+new'), { say = 'ok' })
  ed:lua(function()
    _G.events = {}
    vim.api.nvim_create_autocmd('User', {
      pattern = { 'AgentTurn*', 'AgentApproval*', 'AgentFilesChanged' },
      callback = function(event)
        table.insert(_G.events, vim.trim(event.match .. ' ' .. (event.data.status or '')))
      end,
    })
  end)
  ed:command('Agent ask go')
  ed:answer('y')
  ed:turns(1)
  equal({
    'AgentTurnStarted',
    'AgentApprovalRequested',
    'AgentApprovalResolved',
    'AgentFilesChanged',
    'AgentTurnCompleted completed',
  }, ed:eval('luaeval("events")'))
end)

test('a missing sidecar says how to get one, and the message is kept', {}, function(ed, harness)
  harness:play({ say = 'at last' })
  ed:setup({ cmd = { 'no-such-sidecar' } })
  ed:command('Agent ask my words')
  ed:shows('chat', 'no-such-sidecar was not found. Build it')
  ed:becomes('stopped')
  equal('my words', ed:window('prompt'))

  ed:setup({})
  ed:command('Agent restart')
  ed:becomes('idle')
  ed:command('Agent ask')
  ed:type('<C-s>')
  has(ed:turns(1), '▌ my words\n\nat last')
end)

test('a sidecar that cannot start shows its own error', {}, function(ed)
  ed:setup({ cmd = { vim.env.AGENT_SIDECAR_TEST_BINARY, 'serve', '--no-such-flag' } })
  ed:command('Agent')
  has(ed:shows('chat', 'The sidecar stopped (exit status 1).'), 'unknown flag: --no-such-flag')
  ed:command('Agent log')
  ed:sees('.log [RO]')
  has(ed:eval('getline(".")'), 'unknown flag: --no-such-flag')
end)

test('a sidecar of another protocol is refused and ended', {}, function(ed)
  ed:command("lua require('agent-sidecar.sidecar').protocol = 2")
  ed:command('Agent')
  ed:shows('chat', 'speaks agent protocol 1, and this plugin needs agent protocol 2')
  rig.wait('the sidecar to end', function()
    return not ed:sidecar_pid()
  end)
end)

test('a broken config is named, and a restart reads the mended one', {}, function(ed, harness)
  local path = harness.info.home .. '/config.toml'
  local good = vim.fn.readfile(path)
  vim.fn.writefile({ 'modle = "x"' }, path)
  ed:command('Agent')
  has(ed:shows('chat', 'modle'), 'config.toml')
  ed:becomes('stopped')
  vim.fn.writefile(good, path)
  ed:command('Agent restart')
  ed:becomes('idle')
end)

test('after a crash nothing spins, and a restart resumes the thread', {
  config = rig.untrusted,
  files = { ['a.txt'] = 'saved\n' },
}, function(ed, harness)
  harness:play({ say = 'remembered' }, rig.exec('touch made'))
  ed:command('edit a.txt | s/saved/unsaved/')
  ed:command('Agent ask one')
  ed:turns(1)
  ed:command('Agent ask two')
  ed:shows('approval', 'touch made')
  local thread = ed:status().thread_id
  vim.uv.kill(ed:sidecar_pid(), 'sigkill')

  local chat = ed:shows('chat', 'The sidecar stopped (signal 9).')
  has(chat, ':Agent restart')
  lacks(chat, 'running')
  lacks(chat, 'level=INFO')
  equal(nil, ed:window('approval'))
  has(ed:statusline(), 'agent: stopped')

  harness:play({ tool = 'read_file', arguments = { path = 'a.txt' } }, { say = 'back' })
  ed:command('Agent restart')
  ed:becomes('idle')
  ed:command('Agent ask three')
  has(ed:shows('chat', 'back'), 'remembered')
  equal(thread, ed:status().thread_id)
  has(harness:request(4).text, 'remembered')
  has(harness:request(4).text, 'unsaved')
  equal(nil, harness:file('made'))
end)

test('a crash puts a waiting message back, with its attachments', {
  config = rig.untrusted,
  files = { ['a.txt'] = 'tusks\n' },
}, function(ed, harness)
  harness:play(rig.exec('touch made'), { say = 'back' })
  ed:command('edit a.txt')
  ed:command('Agent ask one')
  ed:shows('approval', 'touch made')
  ed:command('1Agent ask steered')
  ed:shows('chat', 'joins at the next step')
  vim.uv.kill(ed:sidecar_pid(), 'sigkill')
  ed:shows('prompt', 'steered')
  ed:sees('+ a.txt:1-1')

  ed:command('Agent restart')
  ed:becomes('idle')
  ed:command('Agent ask')
  ed:type('<C-s>')
  ed:shows('chat', 'back')
  local _, copies = harness:request(2).text:gsub('tusks', '')
  equal(1, copies)
end)

test('after a restart, a new thread has what was chosen and the new config', {}, function(ed, harness)
  ed:command('Agent permissions read-only')
  ed:command('Agent')
  ed:sees('read-only · local')
  local pid = ed:sidecar_pid()
  ed:command('Agent config')
  ed:sees('config.toml')
  equal(harness.info.home .. '/config.toml', ed:eval('expand("%:p")'))
  ed:type('O' .. rig.untrusted .. '<Esc>:write<CR>')
  ed:command('Agent restart')
  ed:shows('chat', 'restarted')
  assert(ed:sidecar_pid() ~= pid)
  equal('read-only', ed:status().settings.sandboxMode)
  equal('untrusted', ed:status().settings.approvalPolicy)
end)

test('without stay_behind, quitting Neovim ends the sidecar', {}, function(ed, harness)
  ed:setup({ stay_behind = false })
  harness:play({ say = 'never', hold = 'never' })
  ed:command('Agent ask go')
  harness:request(1)
  ed:leave()
end)

test(':checkhealth reports the sidecar, the model and each machine', {}, function(ed)
  ed:command('Agent mode default')
  ed:reaches_devbox()
  ed:command('checkhealth agent-sidecar')
  ed:sees('speaks agent protocol 1')
  ed:sees('OK Model: ')
  ed:sees('OK Machine devbox: ready')

  ed:setup({ cmd = { 'no-such-sidecar' } })
  ed:command('Agent restart')
  ed:command('checkhealth agent-sidecar')
  ed:sees('ERROR no-such-sidecar was not found')
end)

test(':help covers every command, option, key, event and highlight', {}, function(ed)
  ed:command('Agent')
  local tags = ed:lua(function()
    local tags, defaults = {}, require('agent-sidecar.config').defaults
    for name in pairs(require('agent-sidecar.commands').subcommands) do
      table.insert(tags, ':Agent-' .. name)
    end
    for name in pairs(defaults) do
      table.insert(tags, 'agent-sidecar-' .. name)
    end
    for _, map in ipairs(vim.api.nvim_get_keymap('n')) do
      table.insert(tags, map.lhs:match('^<Plug>%(agent%-.*') or ':Agent')
    end
    return vim.list_extend(tags, vim.fn.filter(vim.fn.getcompletion('Agent', 'highlight'), 'v:val =~# "^A"'))
  end)
  local help = ed:eval('nvim_get_runtime_file("doc/agent-sidecar.txt", 0)[0]')
  local index = table.concat(vim.fn.readfile(vim.fs.dirname(help) .. '/tags'), '\n')
  for _, tag in ipairs(tags) do
    has(index, tag .. '\t')
  end
  local text = table.concat(vim.fn.readfile(help), '\n')
  for _, keys in pairs(ed:eval([[luaeval("require('agent-sidecar.config').defaults.keys")]])) do
    for action, key in pairs(keys) do
      key = type(key) == 'table' and table.concat(key, ' ') or key
      assert(text:find(vim.pesc(key) .. ' +' .. action .. ' '), action .. ' is not in the help')
    end
  end
  ed:command('help :Agent')
  ed:sees('agent-sidecar.txt')
end)
