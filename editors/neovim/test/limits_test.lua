local rig = require('rig')
local test, has, lacks, exec = rig.test, rig.has, rig.lacks, rig.exec

local function png(size)
  local pixel = vim.base64.decode(
    'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=='
  )
  return pixel .. ('x'):rep(size - #pixel)
end

--- Shows all that the chat keeps of a command that is still running.
local function live_output(ed, harness, script, last)
  harness:play(exec(script .. '; exec sleep infinity', { yield_time_ms = 250 }), { say = 'ok' })
  ed:command('Agent ask go')
  ed:turns(1)
  ed:point_at('chat', 'sleep infinity')
  ed:type('zR')
  return ed:shows('chat', last)
end

test('an image may have 20 MiB', {}, function(ed, harness)
  for name, size in pairs({ ['edge.png'] = 20 * 2 ^ 20, ['past.png'] = 20 * 2 ^ 20 + 1 }) do
    local file = assert(io.open(harness:path(name), 'wb'))
    file:write(png(size))
    file:close()
  end
  harness:play({ say = 'ok' })
  ed:command('Agent attach past.png')
  ed:sees('larger than 20 MiB')
  ed:command('Agent attach edge.png')
  ed:type('look<C-s>')
  has(ed:turns(1), '▌ look\n▌ + edge.png\n\nok')
end)

test('a running command keeps its last 2,000 lines', {}, function(ed, harness)
  local chat = live_output(ed, harness, 'seq 4000', '│ 4000\n')
  has(chat, '… 2000 earlier lines\n  │ 2001\n')
end)

test('a line of live output is cut at 3,000 bytes', {}, function(ed, harness)
  local chat = live_output(ed, harness, [[printf '%03000d\n%03001d\nend\n' 1 2]], '│ end')
  has(chat, '│ ' .. ('0'):rep(2999) .. '1\n  │ ' .. ('0'):rep(3000) .. '\n')
end)

test('prose is broken at 3,000 bytes', {}, function(ed, harness)
  harness:play({ say = ('a'):rep(3000) .. '\n' .. ('b'):rep(3001) })
  ed:command('Agent ask go')
  local chat = ed:turns(1)
  has(chat, ('a'):rep(3000) .. '\n' .. ('b'):rep(2999))
  lacks(chat, ('b'):rep(3001))
end)
