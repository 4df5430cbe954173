local rig = require('rig')
local test, equal, has, becomes = rig.test, rig.equal, rig.has, rig.becomes

local far = { devbox = { ['src/main.go'] = 'package main\n', ['run.sh'] = '#!/bin/sh\r\ntrue', ['empty'] = '' } }

test('folders are browsed, and files edited and written, from the workdir', far, function(ed, harness)
  equal({ 'devbox:src/main.go' }, ed:eval('getcompletion("Agent open devbox:src/m", "cmdline")'))
  ed:command('Agent open devbox')
  ed:point_at('folder', 'src/')
  ed:type('<CR>')
  equal('devbox:src\n../\nmain.go', ed:shows('folder', 'main.go'))
  ed:type('G<CR>')
  ed:sees('package main')
  equal({ 'agent://devbox' .. harness:path('devbox:src/main.go'), 'go', 0 }, ed:eval('[@%, &filetype, &modified]'))
  ed:type('uo// mine<Esc>:write<CR>')
  ed:sees('devbox:src/main.go 21B written')
  equal('package main\n// mine\n', harness:file('devbox:src/main.go'))
  equal(0, ed:eval('&modified'))

  ed:command('edit agent://devbox/./src')
  ed:shows('folder', 'main.go')
  ed:type('%')
  ed:sees('New file:')
  ed:type('new/x.txt<CR>')
  ed:sees('x.txt')
  ed:type('imade<Esc>:write<CR>')
  becomes(harness, 'devbox:src/new/x.txt', 'made\n')
  ed:command('edit agent://devbox/src/main.go')
  ed:sees('// mine')
end)

test('a new file goes below the workdir, unless only the root has its folder', far, function(ed, harness)
  local function is_named(name)
    ed:until_(name, function(expected)
      return vim.bo.modifiable and vim.fn.bufname() == expected
    end, name)
  end
  for _, name in ipairs({ 'src/new.go', 'no-such-top/a/b.txt', 'top.txt' }) do
    ed:command('edit agent://devbox/' .. name)
    is_named('agent://devbox' .. harness:path('devbox:' .. name))
  end
  ed:command('call setline(1, "one") | write agent://devbox/src/copy.txt')
  becomes(harness, 'devbox:src/copy.txt', 'one\n')
  ed:command('saveas agent://devbox/src/moved.txt')
  becomes(harness, 'devbox:src/moved.txt', 'one\n')
  ed:command('call setline(1, "two") | write')
  becomes(harness, 'devbox:src/moved.txt', 'two\n')

  local absolute = 'agent://devbox' .. harness:path('devbox:new/absolute.txt')
  ed:command('edit ' .. absolute)
  is_named(absolute)
  ed:command('Agent open devbox:/no-such-top/c.txt')
  is_named('agent://devbox/no-such-top/c.txt')
end)

test('a write keeps the bytes, line ends and mode that it does not change', far, function(ed, harness)
  local samples = { latin = 'caf\233\n', bom = '\239\187\191x\r\n', mixed = 'a\r\nb\nc\0d\n', line = '\n' }
  for name, bytes in pairs(samples) do
    local file = assert(io.open(harness:path('devbox:' .. name), 'wb'))
    file:write(bytes)
    file:close()
  end
  for name, bytes in pairs(vim.tbl_extend('error', samples, { empty = '' })) do
    ed:command(('edit agent://devbox/./%s | write'):format(name))
    ed:sees(('devbox:%s %dB written'):format(name, #bytes))
    equal(bytes, assert(io.open(harness:path('devbox:' .. name), 'rb')):read('*a'))
  end
  ed:command('edit agent://devbox/./run.sh | $s/true/false/ | write')
  becomes(harness, 'devbox:run.sh', '#!/bin/sh\r\nfalse')
  equal(1, vim.fn.executable(harness:path('devbox:run.sh')))
end)

test('a write does not overwrite what the user has not seen', far, function(ed, harness)
  ed:command('edit agent://devbox/./src/main.go | s/main/mine/')
  ed:sees('package mine')
  harness:play(rig.exec('echo // theirs >> src/main.go', { environment_id = 'devbox' }), { say = 'ok' })
  ed:command('Agent ask go')
  ed:turns(1)
  ed:command('write')
  ed:sees('Not written: it has changed there')
  equal({ 'package mine', 1 }, ed:eval('[getline(1), &modified]'))
  has(harness:file('devbox:src/main.go'), 'theirs')
  ed:command('write agent://devbox/./run.sh')
  ed:sees('Not written: it exists')
  ed:command('write!')
  becomes(harness, 'devbox:src/main.go', 'package mine\n')
end)

test('a file of a machine that is down cannot be written', { down = true }, function(ed)
  ed:command('edit agent://devbox/./a.txt')
  ed:command('write!')
  ed:until_('the refusal, which news of the machine may replace on the screen', function()
    return vim.fn.execute('messages'):find('Not written, because it has not been read')
  end)
end)
