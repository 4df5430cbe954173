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
  ed:sees('Not written, because it has not been read')
end)
