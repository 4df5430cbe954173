-- usage: nvim --clean -l test/bench.lua
-- Streams 20,000 deltas into the chat while keys are typed in another window of a real terminal
-- UI, and reports how long Neovim's main loop was kept from them.
package.path = vim.fn.fnamemodify(arg[0], ':p:h') .. '/?.lua;' .. package.path
local rig = require('rig')

local deltas = 20000

-- A 1 ms timer cannot fire while the loop is busy, so the gap between two of its callbacks is a
-- stall. Processor time leaves out what other programs took; the clock includes it.
local function watch_stalls()
  _G.stalls = { clock = {}, processor = {} }
  local clock, processor = vim.uv.hrtime(), os.clock()
  assert(vim.uv.new_timer()):start(
    1,
    1,
    vim.schedule_wrap(function()
      table.insert(_G.stalls.clock, (vim.uv.hrtime() - clock) / 1e6)
      table.insert(_G.stalls.processor, (os.clock() - processor) * 1e3)
      clock, processor = vim.uv.hrtime(), os.clock()
    end)
  )
  local notifications = require('agent-sidecar.routes').notifications
  local handle = notifications['agent/item/delta']
  _G.stalls.notifications = 0
  notifications['agent/item/delta'] = function(params)
    _G.stalls.notifications = _G.stalls.notifications + 1
    handle(params)
  end
end

local function measure(name, replies)
  local failure = rig.run({
    scenario = {},
    body = function(ed, harness)
      replies[1].hold = 'start'
      harness:play(unpack(replies))
      ed:command('edit notes.txt')
      ed:command('Agent ask go')
      ed:becomes('working')
      ed:type('i')
      ed:lua(watch_stalls)
      harness:release('start')
      local typed = 0
      rig.wait('the end of the stream', function()
        typed = typed + 1
        ed:type(typed % 60 == 0 and '<CR>' or 'x')
        return ed:screen():find('── completed')
      end)
      local stalls = ed:eval('luaeval("stalls")')
      io.stdout:write(
        ('%-22s %13d %15.1f %11.1f\n'):format(
          name,
          stalls.notifications,
          math.max(unpack(vim.list_slice(vim.fn.sort(stalls.processor, 'f'), #stalls.processor))),
          math.max(unpack(vim.list_slice(vim.fn.sort(stalls.clock, 'f'), #stalls.clock)))
        )
      )
    end,
  })
  assert(not failure, failure)
end

--- A reply whose deltas are the words of `text`, over and over, 4,000 a second.
local function paced(text)
  return { { say = text:rep(deltas / select(2, text:gsub('%S+', ''))), rate = 4000 } }
end

local markdown = '## A part\nSome **bold** words, a `name` and [a](link).\n'
  .. '- one more item\n```go\nx := f(1)\nreturn\n```\n'

io.stdout:write(('Neovim %s, longest stall in ms\n'):format(vim.version()))
io.stdout:write(
  ('%-22s %13s %15s %11s\n'):format('', 'notifications', 'processor time', 'clock time')
)
measure('Markdown with code', paced(markdown))
measure('a word on each line', paced('word\n'))
measure('one endless line', paced('word '))
measure('all at once', { { say = 'word{{n}}\n', ['repeat'] = deltas } })
measure('command output', {
  rig.exec(('for i in $(seq %d); do echo line $i; done'):format(deltas)),
  { say = 'ok' },
})
