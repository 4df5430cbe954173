local rig = require('rig')
local test, equal, has, patch, becomes = rig.test, rig.equal, rig.has, rig.patch, rig.becomes

local both = { files = { ['a.txt'] = rig.numbered(20) }, devbox = { ['a.txt'] = rig.numbered(20) } }
local two_hunks = patch('*** Update File: a.txt', '@@', '-line 2', '+two', '@@', '-line 19', '+nineteen')

--- Waits until the current buffer has these signs, as "LINE SIGN".
local function signs(ed, expected)
  rig.wait('the signs ' .. vim.inspect(expected), function()
    return vim.deep_equal(
      expected,
      ed:lua(function()
        local found = {}
        for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
          found[#found + 1] = mark[4].sign_text and mark[2] + 1 .. ' ' .. vim.trim(mark[4].sign_text) or nil
        end
        return found
      end)
    )
  end)
end

test('they show in the real buffer, follow typing, and are decided there', both, function(ed, harness)
  harness:play(two_hunks, { say = 'ok' })
  ed:command('edit a.txt | nnoremap <buffer> ]c <Cmd>let g:own = 1<CR>')
  ed:command('Agent ask go')
  ed:turns(1)
  signs(ed, { '2 ~', '19 ~' })
  ed:sees('line 19')
  ed:type('u')
  signs(ed, {})
  ed:type('<C-r>')
  signs(ed, { '2 ~', '19 ~' })
  ed:type('10Gomine<Esc>cr')
  ed:sees('The agent did not change this line')
  signs(ed, { '2 ~', '20 ~' })

  ed:type(']ccr')
  signs(ed, { '2 ~' })
  ed:buffer_is('a.txt', rig.numbered(20, { [2] = 'two', [10] = 'line 10\nmine' }):sub(1, -2))
  equal(rig.numbered(20, { [2] = 'two', [19] = 'nineteen' }), harness:file('a.txt'))

  ed:type(']cA, edited<Esc>')
  ed:sees('edited since')
  ed:type('cR')
  ed:sees('Not reverted, as you have edited it since')
  ed:type('u')
  ed:sees('cr revert')
  ed:type('ck')
  signs(ed, {})
  ed:type(']c')
  ed:until_("the user's own mapping", function()
    return vim.g.own == 1 and vim.fn.maparg('ck') == ''
  end)
end)

test(
  'those of several turns and machines are gone through, also after a resume',
  both,
  function(ed, harness, start_editor)
    harness:play(two_hunks, { say = 'ok' })
    ed:command('Agent ask go')
    ed:turns(1)
    harness:play(
      patch('*** Environment ID: devbox', '*** Update File: a.txt', '@@', '-line 1', '@@', '-line 20'),
      { say = 'ok' }
    )
    ed:command('Agent ask more')
    ed:turns(2)
    ed:leave()

    ed = start_editor()
    ed:command('edit a.txt | Agent resume last')
    signs(ed, { '2 ~', '19 ~' })
    ed:type(']f')
    signs(ed, { '1 -', '18 -' })
    ed:sees('line 1  ')
    ed:type('Gcr')
    becomes(harness, 'devbox:a.txt', rig.numbered(20):sub(#'line 1\n' + 1))
    signs(ed, { '1 -' })
    ed:command('Agent keep file')
    signs(ed, {})
    ed:command('Agent hunks')
    signs(ed, { '2 ~', '19 ~' })
    ed:command('Agent revert all')
    ed:pick('Revert')
    becomes(harness, 'a.txt', rig.numbered(20))
    signs(ed, {})
  end
)

test("the review shows none of the user's later edits, and follows them", both, function(ed, harness)
  harness:play(two_hunks, { say = 'ok' })
  ed:command('edit a.txt | Agent ask go')
  ed:turns(1)
  ed:command('call append(9, ["mine", "mine too"]) | write')
  ed:command('Agent review')
  ed:sees('2 to decide')
  ed:command('tabprevious | call append(0, "newest") | tabnext')
  ed:until_('the review to follow', function()
    return vim.fn.getline(1) == 'newest'
  end)
  ed:type('gg]c]ccr')
  ed:sees('line 19 reverted')
  ed:type('[c<CR>')
  signs(ed, { '3 ~' })
  equal({ 'two', 1, 1 }, ed:eval('[getline("."), &modifiable, tabpagenr("$")]'))
end)

test('a selection is edited in place, with the panel closed', both, function(ed, harness)
  local edit = patch('*** Update File: a.txt', '@@', '-line 5', '+FIVE')
  harness:play(vim.tbl_extend('error', edit, { hold = 'edit' }), { say = 'ok' }, { say = 'Which word?' })
  ed:command('edit a.txt | 1s/.*/unsaved/ | xmap gE <Plug>(agent-edit)')
  ed:type('5GVjgE')
  ed:sees('Edit:')
  ed:type('shout<CR>')
  ed:sees('the agent is editing')
  has(harness:request(1).text, 'lines="5-6">\nline 5\nline 6\n')
  has(harness:request(1).text, 'shout')
  harness:release('edit')
  signs(ed, { '5 ~' })
  ed:sees('Edited.')
  ed:buffer_is('a.txt', rig.numbered(20, { 'unsaved', [5] = 'FIVE' }):sub(1, -2))
  equal(1, ed:eval('winnr("$")'))

  ed:command('9Agent edit rename it')
  ed:shows('chat', 'Which word?')
end)

test('a code block replaces the selection, goes below the cursor, or is yanked', both, function(ed, harness)
  local long = ('word '):rep(700)
  harness:play(
    { say = 'Try:\n```txt\nfirst\n```\nor\n  ```\n  second\n    more\n  ```\n' },
    { say = '```\n' .. long .. '\n```' }
  )
  ed:command('edit a.txt | 3,4Agent ask better')
  ed:turns(1)
  ed:command('1delete')
  ed:point_at('chat', 'second')
  ed:type('gp')
  ed:sees('in place of your selection')
  equal({ 'line 2', 'second', '  more', 'line 5' }, ed:eval('getline(1, 4)'))
  ed:point_at('chat', 'first')
  ed:type('gp')
  ed:shows('chat', 'The lines that you asked about have changed')
  ed:type('"agy')
  ed:sees('Yanked')
  equal('first\n', ed:eval('@a'))

  ed:command('Agent ask more')
  ed:turns(2)
  ed:point_at('chat', 'word word')
  ed:type('gp')
  ed:sees('below the cursor')
  equal({ 'second', long, '  more' }, ed:eval('getline(2, 4)'))
end)

test('the last one of a file says what became of it, and what is left', both, function(ed, harness)
  harness:play(patch('*** Add File: new.txt', '+made'), two_hunks, { say = 'ok' })
  ed:command('Agent ask go')
  ed:turns(1)
  ed:command('edit new.txt')
  signs(ed, { '1 +' })
  ed:type('cr')
  ed:sees('The new file is deleted. 1 file left to decide: :Agent hunks')
  equal(nil, harness:file('new.txt'))
end)
