-- usage: nvim --clean -l test/bench.lua
-- Streams 20,000 deltas into the chat while keys are typed in another window of a real terminal
-- UI, and reports how long Neovim's main loop was kept from them.
package.path = vim.fn.fnamemodify(arg[0], ':p:h') .. '/?.lua;' .. package.path
local rig = require('rig')

local deltas = 20000
local two_frames_ms = 33

-- A 1 ms timer cannot fire while the loop is busy, so the gap between two of its callbacks is a
-- stall. Processor time leaves out what other programs took; the clock includes it.
local function watch_stalls()
  _G.stalls = { clock = 0, processor = 0, notifications = 0 }
  local clock, processor = vim.uv.hrtime(), os.clock()
  assert(vim.uv.new_timer()):start(
    1,
    1,
    vim.schedule_wrap(function()
      _G.stalls.clock = math.max(_G.stalls.clock, (vim.uv.hrtime() - clock) / 1e6)
      _G.stalls.processor = math.max(_G.stalls.processor, (os.clock() - processor) * 1e3)
      clock, processor = vim.uv.hrtime(), os.clock()
    end)
  )
  local notifications = require('agent-sidecar.routes').notifications
  local handle = notifications['agent/item/delta']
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
      local row = '%-22s %13d %15.1f %11.1f\n'
      io.stdout:write(row:format(name, stalls.notifications, stalls.processor, stalls.clock))
      assert(stalls.processor <= two_frames_ms, 'that is more than two frames')
    end,
  })
  assert(not failure, failure)
end

local rate = 4000
-- A reply is sent a word at a time, or a repeat at a time.
local markdown = '## A part \nSome **bold** words, a `name` and [a](link). \n'
  .. '- one more item \n```go \nx := f(1) \n``` \n'
markdown = markdown:rep(math.ceil(deltas / select(2, markdown:gsub(' ', ''))))

io.stdout:write(('Neovim %s, longest stall in ms\n'):format(vim.version()))
io.stdout:write(('%-22s %13s %15s %11s\n'):format('', 'notifications', 'processor time', 'clock time'))
measure('Markdown with code', { { say = markdown, rate = rate } })
measure('a word on each line', { { say = 'word{{n}}\n', ['repeat'] = deltas, rate = rate } })
measure('one endless line', { { say = 'word{{n}} ', ['repeat'] = deltas, rate = rate } })
measure('all at once', { { say = 'word{{n}}\n', ['repeat'] = deltas } })
measure('command output', {
  rig.exec(('for i in $(seq %d); do echo line $i; done'):format(deltas)),
  { say = 'ok' },
})
