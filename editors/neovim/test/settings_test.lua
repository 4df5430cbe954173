local rig = require('rig')
local test, equal, has, lacks, exec = rig.test, rig.equal, rig.has, rig.lacks, rig.exec

local function setting_is(ed, name, value)
  rig.wait(name .. ' to be ' .. vim.inspect(value), function()
    return vim.deep_equal(value, vim.tbl_get(ed:status() or {}, 'settings', name))
  end)
end

local thinker = 'model = "thinker"\n[models.thinker]\nefforts = ["low", "high"]\n'

test('model and effort are picked, and reach the provider', { config = thinker }, function(ed, harness)
  harness:play({ say = 'ok' }, { say = 'ok' })
  ed:command('Agent effort')
  ed:pick('high')
  ed:command('Agent ask one')
  ed:turns(1)
  ed:sees('thinker high')
  equal({ 'thinker', 'high' }, { harness:request(1).model, harness:request(1).effort })

  ed:command('Agent effort default')
  ed:command('Agent model other')
  setting_is(ed, 'model', 'other')
  ed:command('Agent ask two')
  equal('other', harness:request(2).model)
  ed:turns(2)
  ed:command('Agent model')
  ed:pick('thinker  ')
  setting_is(ed, 'model', 'thinker')
end)

test('a plan changes nothing, and is carried out in one action', {}, function(ed, harness)
  local add = rig.patch('*** Add File: made.txt', '+made')
  harness:play(add, { say = '1. Add made.txt' }, add, { say = 'done' })
  ed:command('Agent mode')
  ed:pick('plan:')
  ed:command('Agent ask plan it')
  ed:shows('chat', '» :Agent execute carries out this plan')
  has(ed:statusline(), ' · plan')
  equal(nil, harness:file('made.txt'))

  ed:command('Agent execute')
  lacks(ed:turns(2), ':Agent execute')
  equal('made\n', harness:file('made.txt'))
  lacks(ed:statusline(), 'plan')
end)

test('a change during a turn is pending until stop and continue', { config = thinker }, function(ed, harness)
  harness:play({ say = 'never', hold = 'never' }, { say = 'continued' })
  ed:command('Agent ask go')
  harness:request(1)
  ed:command('Agent model other')
  ed:command('Agent permissions read-only')
  ed:shows('chat', '» From the next turn: model, sandbox\n» :Agent continue')
  has(ed:statusline(), 'agent: working · local')
  has(ed:statusline(), 'pending: model, sandbox')

  ed:command('Agent continue')
  local chat = ed:turns(2)
  has(chat, '── interrupted')
  lacks(chat, 'From the next turn')
  equal('other', harness:request(2).model)

  ed:point_at('chat', 'interrupted')
  ed:type('K')
  ed:sees('Model      thinker from')
  ed:sees('Sandbox    workspace-write')
  ed:sees('waiting for you')
  ed:type('q')
  ed:command('Agent context')
  ed:sees('Model      other from')
  ed:sees('Sandbox    read-only')
end)

test('an output schema binds the answers until it is removed', {
  files = { ['s.json'] = '\239\187\191{"type": "object",\r\n "required": ["verdict"]}\r\n', ['bad.json'] = '{' },
}, function(ed, harness)
  harness:play({ say = 'prose' }, { say = '{"verdict": 1}' }, { say = 'prose again' })
  ed:command('Agent schema s.json')
  ed:command('Agent ask one')
  has(ed:turns(1), '{"verdict": 1}\n\n── completed')
  ed:sees('scripted · schema')

  ed:command('Agent schema bad.json')
  ed:shows('chat', 'bad.json is not a readable JSON file: Expected')
  ed:command('Agent schema none')
  ed:command('Agent ask two')
  has(ed:turns(2), 'prose again\n\n── completed')
end)

test('full access is confirmed and then shown', {}, function(ed)
  ed:command('Agent permissions')
  ed:sees('ask to go beyond it  (current)')
  ed:pick('Full access')
  ed:sees('anything on every selected machine?')
  ed:pick('Full access')
  setting_is(ed, 'sandboxMode', 'danger-full-access')
  has(ed:statusline(), 'FULL ACCESS')

  ed:command('Agent permissions workspace-write untrusted network')
  setting_is(ed, 'network', { enabled = true, allow = {} })
  equal('untrusted', ed:status().settings.approvalPolicy)
  lacks(ed:statusline(), 'FULL ACCESS')
end)

test('commands given while the sidecar starts keep their order', {}, function(ed, harness)
  harness:play({ say = 'ok' })
  ed:command('lua vim.cmd("Agent permissions read-only") vim.cmd("Agent ask go")')
  ed:turns(1)
  has(harness:request(1).text, '<sandbox>read-only</sandbox>')
end)

test('a wrong value is refused by name, and changes nothing', {}, function(ed)
  ed:command('Agent')
  ed:becomes('idle')
  local before = ed:status().settings
  for command, named in pairs({
    ['mode sideways'] = 'sideways',
    ['env nowhere'] = 'nowhere',
    ['env devbox:rel'] = 'devbox:rel',
    ['permissions read-only root'] = '"root"',
  }) do
    ed:command('Agent ' .. command)
    ed:shows('chat', named)
  end
  equal(before, ed:status().settings)
end)

test('machines are picked, with a folder if wanted', { devbox = { ['sub/a'] = '' } }, function(ed, harness)
  harness:play(exec('touch first'), { say = 'ok' }, exec('touch second'), { say = 'ok' })
  ed:command('Agent env')
  ed:sees('local  primary, ready')
  ed:pick('devbox  selected')
  ed:pick('Make it the primary')
  ed:command('Agent ask one')
  ed:turns(1)
  equal('', harness:file('devbox:first'))
  assert(ed:statusline():match('^agent: idle · devbox · %d+k?/%d+k$'), ed:statusline())

  ed:command('Agent env devbox:' .. harness:path('devbox:sub'))
  ed:command('Agent ask two')
  ed:turns(2)
  equal('', harness:file('devbox:sub/second'))
  equal(1, #ed:status().environments)
end)

test("a machine's status is live", {}, function(ed, harness)
  ed:command('Agent')
  ed:reaches_devbox()
  harness:call('stop', { environmentId = 'devbox' })
  ed:sees('devbox (reconnecting)')
  has(ed:statusline(), 'devbox (reconnecting)')
  harness:call('start', { environmentId = 'devbox' })
  ed:sees_no('devbox (')
end)

test('a call says which machine it is waiting for', {}, function(ed, harness)
  ed:command('Agent')
  ed:reaches_devbox()
  harness:call('stop', { environmentId = 'devbox' })
  ed:sees('devbox (reconnecting)')
  harness:play(exec('echo on $HARNESS_MACHINE', { environment_id = 'devbox' }))
  harness:play({ say = 'There.' })
  ed:command('Agent ask where')
  ed:shows('chat', 'Wait for devbox to connect')
  harness:call('start', { environmentId = 'devbox' })
  has(ed:turns(1), 'There.')
end)

test('an MCP server that fails shows its own words', {
  config = '[mcp_servers.broken]\ncommand = "sh"\nargs = ["-c", "echo no token >&2; exit 1"]\n',
}, function(ed)
  ed:command('Agent')
  ed:shows('chat', 'no token')
  ed:command('Agent mcp')
  ed:sees('broken local failed')
  has(table.concat(ed:eval('getline(1, "$")'), '\n'), 'no token')
end)

test("the model calls the user's Lua tools", {}, function(ed, harness)
  ed:lua(function()
    require('agent-sidecar').setup({
      tools = {
        shout = {
          description = 'Upper-cases a word',
          input_schema = { type = 'object', properties = { word = { type = 'string' } } },
          run = function(arguments, done)
            local word = arguments.word:upper()
            vim.schedule(function()
              done(word)
            end)
          end,
        },
      },
    })
  end)
  harness:play(
    { tool = 'shout', arguments = { word = 'quiet' } },
    { tool = 'shout', arguments = { other = 1 } },
    { say = 'ok' }
  )
  ed:command('Agent ask go')
  has(ed:turns(1), '✗ ')
  local results = harness:request(3).results
  equal('QUIET', results[1])
  has(results[2], "attempt to index field 'word'")
end)

test('the words for settings are completed from the sidecar, which starts for it', {}, function(ed)
  for typed, words in pairs({
    ['mode p'] = { 'plan' },
    ['effort h'] = { 'high' },
    ['permissions read-only n'] = { 'network', 'never', 'no-network' },
    ['permissions d'] = { 'danger-full-access' },
  }) do
    equal(words, ed:eval(('getcompletion("Agent %s", "cmdline")'):format(typed)))
  end
end)

test('add-dir gives the thread another root', { files = { ['my lib/a'] = '' } }, function(ed, harness)
  ed:command('Agent add-dir my\\ lib')
  local uri = vim.uri_from_fname(harness.info.environments['local'] .. '/my lib')
  setting_is(ed, 'extraRoots', { { environmentId = 'local', uri = uri } })
  ed:command('Agent add-dir gone')
  ed:sees('cannot be added')
end)
