local rig = require('rig')
local test, equal, has, lacks = rig.test, rig.equal, rig.has, rig.lacks

local long = rig.numbered(30):gsub('line', 'a line of context that is long enough to wrap in the panel,')
local small = { config = rig.untrusted, files = { ['a.txt'] = long }, editor = { size = { 80, 24 } } }

test('at 80x24 an approval shows its keys, and a patch its changes', small, function(ed, harness)
  local old = '-' .. long:match('[^\n]*, 15')
  harness:play(rig.patch('*** Update File: a.txt', '@@', old, '+the new line'), rig.exec('touch made'), { say = 'ok' })
  ed:command('edit a.txt | 8')
  ed:command('Agent ask go')
  ed:sees('+the new line')
  local top = ed:eval('line("w0")')
  ed:sees('y allow  n decline')
  ed:sees(':Agent approval')
  local sizes = 'map(["chat", "prompt"], {_, n -> getwininfo(bufwinid("^Agent " .. n))[0].width})'
  equal({ 40, 40 }, ed:eval(sizes))
  ed:answer('y')
  ed:sees('│ touch made')
  ed:sees('allow')
  ed:answer('y')
  ed:turns(1)
  equal({ 40, 40 }, ed:eval(sizes))
  equal(3, ed:eval('winheight(bufwinid("^Agent prompt"))'))
  equal(top, ed:eval('line("w0")'))
end)

test('the panel keeps its share when the screen is resized, in every tab page', {}, function(ed)
  ed:command('Agent')
  ed:command('tabnew | Agent')
  local function becomes(size)
    rig.wait(vim.inspect(size), function()
      return vim.deep_equal(size, ed:eval('[winwidth(0), winheight(0)]'))
    end)
  end
  becomes({ 72, 5 })
  ed:resize(80, 24)
  becomes({ 40, 3 })
  ed:resize(150, 50)
  becomes({ 60, 5 })
  ed:command('tabprevious')
  becomes({ 60, 5 })
end)

local one_file = { files = { ['a.txt'] = rig.numbered(9) } }

test('a file that is opened from the panel goes to the code window', one_file, function(ed)
  ed:command('set number | Agent')
  ed:type('my draft')
  ed:command('edit +7 a.txt')
  ed:until_('the code window', function()
    return vim.fn.winnr() == 1
  end)
  equal({ 'line 7', 1, '', 3 }, ed:eval('[getline("."), &number, &winbar, winnr("$")]'))
  equal('my draft', ed:window('prompt'))

  ed:command('tabnew | Agent')
  ed:sees('Agent prompt')
  lacks(ed:screen():match('[^\n]*'), '/')
end)

test('a file that is split off from the panel goes beside the code window', one_file, function(ed)
  ed:command('Agent')
  local sizes =
    'map(["chat", "prompt"], {_, n -> [winwidth(bufwinid("^Agent " .. n)), winheight(bufwinid("^Agent " .. n))]})'
  local before = ed:eval(sizes)
  for command, first_frame in pairs({ split = 'col', vsplit = 'leaf' }) do
    for _, from in ipairs({ 'chat', 'prompt' }) do
      ed:command(('call win_gotoid(bufwinid("^Agent %s")) | %s a.txt'):format(from, command))
      ed:until_('the file to leave the panel', function()
        return vim.fn.bufname() == 'a.txt' and vim.fn.winnr() == 1
      end)
      equal(before, ed:eval(sizes))
      equal(first_frame, ed:eval('winlayout()[1][0][0]'))
      ed:command('close')
    end
  end
end)

test('the panel is never all that is left', one_file, function(ed)
  ed:command('edit a.txt | Agent')
  ed:command('tabnew | Agent')
  ed:command('wincmd h | close')
  ed:until_('the tab page to close', function()
    return vim.fn.tabpagenr('$') == 1
  end)
  ed:command('wincmd h | bdelete')
  ed:until_('an empty code window', function()
    return vim.fn.winnr('$') == 3 and vim.fn.bufname() == '' and vim.fn.winwidth(2) == 72
  end)

  ed:command('edit a.txt | delete')
  ed:command('quit')
  ed:sees('E37')
  ed:type('<CR>')
  ed:shows('chat', 'In ')
  ed:command('split | quit')
  ed:command('confirm quit')
  ed:sees('Save changes')
  ed:type('n')
  rig.wait('Neovim to exit', function()
    return ed.exited
  end)
end)

test('without stay_behind, :qa is refused in a turn, and :qa! says what it ends', one_file, function(ed, harness)
  ed:setup({ stay_behind = false })
  harness:play({ say = 'finished', hold = 'end' }, { say = 'never', hold = 'never' })
  ed:command('edit a.txt | Agent ask slow job')
  ed:becomes('working')
  for _, quit in ipairs({ 'qall', 'quit', 'wqall' }) do
    ed:command(quit)
    if quit ~= 'wqall' then
      ed:sees('Agent turn, still running')
      ed:type('<CR>')
    end
    ed:sees(':qa! quits and ends the running turn: slow job')
    ed:shows('chat', 'slow job')
    equal({ 'a.txt', 3 }, ed:eval('[@%, winnr("$")]'))
    ed:command('echo')
    ed:sees_no(':qa! quits')
  end
  harness:release('end')
  has(ed:turns(1), 'finished')

  ed:command('Agent ask again')
  harness:request(2)
  ed:command('confirm qall')
  ed:sees('Save changes to "Agent turn, still running"')
  ed:type('c')
  ed:sees(':qa! quits')
  ed:command('qall!')
  ed:sees('ending the turn "slow job"')
  ed:type('<Esc>')
  rig.wait('Neovim to exit', function()
    return ed.exited
  end)
end)
