local rig = require('rig')
local test, equal, has, lacks, patch = rig.test, rig.equal, rig.has, rig.lacks, rig.patch

local function text(count, replaced)
  return rig.numbered(count, replaced):sub(1, -2)
end

local twenty = { files = { ['a.txt'] = rig.numbered(20) } }

test('an unsaved buffer is edited as one undo step, and not saved', twenty, function(ed, harness)
  harness:play(patch('*** Update File: a.txt', '@@', '-line 5', '+fünf', '@@', '-line 20', '+end'), { say = 'ok' })
  ed:command('edit a.txt')
  ed:type('ccmine 😀<Esc>')
  ed:command('Agent ask go')
  ed:turns(1)

  ed:buffer_is('a.txt', text(20, { 'mine 😀', [5] = 'fünf', [20] = 'end' }))
  equal(rig.numbered(20), harness:file('a.txt'))
  ed:type('u')
  ed:buffer_is('a.txt', text(20, { 'mine 😀' }))
end)

for name, bytes in pairs({
  ['CRLF'] = 'one\r\ntwo\r\nthree\r\n',
  ['a BOM'] = '\239\187\191one\ntwo\nthree\n',
  ['mixed line ends'] = 'one\ntwo\r\nthree\r\n',
  ['no final line end'] = 'one\ntwo\nthree',
  ['Latin-1'] = 'one\ntwo\nthree\ncaf\233\n',
  ['a lone CR'] = 'one\r!\ntwo\nthree\n',
}) do
  test('an unsaved buffer with ' .. name .. ' keeps its other bytes', {}, function(ed, harness)
    local file = assert(io.open(harness:path('a.txt'), 'wb'))
    file:write(bytes)
    file:close()
    harness:play(patch('*** Update File: a.txt', '-three', '+3'), { say = 'ok' })
    ed:command('set nofixendofline | edit a.txt')
    ed:command('Agent')
    ed:becomes('idle')
    ed:command('wincmd h | %s/one/1/')
    ed:command('%s/two/2/')
    ed:command('Agent ask go')
    has(ed:turns(1), '✓ local Edit a.txt +1 -1')
    ed:command('write')
    ed:sees('written')
    equal(bytes:gsub('one', '1'):gsub('two', '2'):gsub('three', '3'), harness:file('a.txt'))
  end)
end

test('the model reads what seeded random editing left in a buffer', twenty, function(ed, harness)
  local moves = { 'dd', '3dd', 'J', 'onew<Esc>', 'Otop<CR>é<Esc>', 'yyp', 'u', '<C-r>', 'A!<Esc>' }
  vim.list_extend(moves, { 'ggdG', 'Gdd', 'Goend<Esc>', ':g/3/d<CR>', ':%s/e/\\r/e<CR>', ':sort!<CR>' })
  math.randomseed(7)
  ed:command('edit a.txt')
  for round = 1, 8 do
    for _ = 1, 12 do
      local keys = math.random(20) .. 'G' .. moves[math.random(#moves)]
      ed:lua(function(typed)
        vim.cmd('silent! normal! ' .. vim.keycode(typed))
      end, keys)
    end
    harness:play({ tool = 'read_file', arguments = { path = 'a.txt' } }, { say = 'ok' })
    ed:type('Goround ' .. round .. '<Esc>')
    ed:command('Agent ask read')
    ed:turns(round)

    local results, read = harness:request(2 * round).results, {}
    for line in results[#results]:gmatch('%d+\t([^\n]*)') do
      read[#read + 1] = line
    end
    equal(ed:eval('getline(1, "$")'), read)
  end
end)

test('typing that the sidecar has not heard of survives an edit', twenty, function(ed, harness)
  local reply = patch('*** Update File: a.txt', '-line 10', '+ten')
  harness:play(reply, { say = 'ok' })
  ed:command('edit a.txt')
  ed:type('ccmine<Esc>')
  -- Changes the buffer just as the first edit arrives.
  ed:lua(function()
    local requests, buf = require('agent-sidecar.routes').requests, vim.fn.bufnr()
    local apply = requests['workspace/applyEdit']
    requests['workspace/applyEdit'] = function(params)
      requests['workspace/applyEdit'] = apply
      vim.api.nvim_buf_set_lines(buf, 0, 0, true, { 'just typed' })
      vim.g.answer = apply(params)
      return vim.g.answer
    end
  end)
  ed:command('Agent ask go')
  ed:turns(1)

  equal(false, ed:eval('g:answer').applied)
  ed:buffer_is('a.txt', 'just typed\n' .. text(20, { 'mine', [10] = 'ten' }))
  equal(rig.numbered(20), harness:file('a.txt'))
end)

test('a buffer that is clean again leaves edits to the disk', twenty, function(ed, harness)
  harness:play(patch('*** Update File: a.txt', '-line 10', '+ten'), { say = 'ok' })
  ed:command('Agent')
  ed:becomes('idle')
  ed:command('wincmd h | edit a.txt')
  ed:type('dd')
  ed:sees('[+]')
  ed:type('u')
  ed:command('Agent ask go')
  ed:turns(1)
  equal(rig.numbered(20, { [10] = 'ten' }), harness:file('a.txt'))
end)

test('a hidden buffer changed by a plugin counts as unsaved', twenty, function(ed, harness)
  harness:play(patch('*** Update File: a.txt', '-line 10', '+ten'), { say = 'ok' })
  ed:command('Agent')
  ed:becomes('idle')
  ed:command("call bufload(bufadd('a.txt')) | call setbufline('a.txt', 1, 'renamed')")
  ed:command('Agent ask go')
  ed:turns(1)
  ed:buffer_is('a.txt', text(20, { 'renamed', [10] = 'ten' }))
end)

test('ui/stale-view: unfocused clean buffers reload at once', {
  files = { ['a.txt'] = 'old a\n', ['b.txt'] = 'old b\n' },
}, function(ed, harness)
  harness:play(
    patch('*** Update File: a.txt', '-old a', '+patched a', '*** Add File: c.txt', '+added c'),
    vim.tbl_extend('error', rig.exec('echo rewritten $((1+1)) > b.txt'), { hold = 'patched' }),
    { say = 'ok', hold = 'never' }
  )
  ed:command('set noautoread | edit a.txt | split b.txt | split c.txt')
  ed:command('Agent')
  ed:type('go<C-s>')
  ed:sees('patched a')
  ed:sees('added c')
  harness:release('patched')
  ed:sees('rewritten 2')
  equal('i', ed:mode())
  equal({ 0, 0 }, ed:eval('[getbufvar("a.txt", "&autoread"), getbufvar("a.txt", "&modified")]'))
end)

-- A language server that objects to the word "broken": a moment after it reads it or, with `pull`, when asked.
local function start_language_server(pull)
  _G.documents = {}
  local function server(dispatchers)
    local function request(method, params, reply)
      local capabilities = { textDocumentSync = 1, diagnosticProvider = pull and vim.empty_dict() or nil }
      local problems = method == 'textDocument/diagnostic' and _G.documents[vim.fs.basename(params.textDocument.uri)]
      vim.schedule_wrap(reply)(nil, problems and { kind = 'full', items = problems } or { capabilities = capabilities })
      return true, 1
    end
    local function notify(method, params)
      local document, problems = params and params.textDocument, {}
      if not document then
        return true
      end
      local content = document.text or vim.tbl_get(params, 'contentChanges', 1, 'text') or ''
      for i, line in ipairs(vim.split(content, '\n')) do
        local place = { line = i - 1, character = 0 }
        local problem = { range = { start = place, ['end'] = place }, severity = 1, message = 'undefined: ' .. line }
        problems[#problems + 1] = line:find('broken') and problem or nil
      end
      _G.documents[vim.fs.basename(document.uri)] = method ~= 'textDocument/didClose' and problems or nil
      if #problems > 0 and not pull then
        local published = { uri = document.uri, diagnostics = problems }
        vim.schedule_wrap(dispatchers.notification)('textDocument/publishDiagnostics', published)
      end
      return true
    end
    return { request = request, notify = notify, is_closing = function() end, terminate = function() end }
  end
  vim.cmd('let g:attached = 0 | autocmd LspAttach * let g:attached += 1')
  vim.lsp.start({ name = 'checker', cmd = server, root_dir = vim.fn.getcwd(), flags = { debounce_text_changes = 0 } })
end

test("a language server's answer to an edit reaches the model", twenty, function(ed, harness)
  harness:play(patch('*** Update File: a.txt', '-line 10', '+broken'), { say = 'ok' })
  ed:command('edit a.txt')
  ed:sees('line 20')
  ed:lua(start_language_server)
  ed:command('Agent ask go')
  ed:turns(1)
  lacks(harness:request(1).text, 'undefined: broken')
  has(harness:request(2).text, 'undefined: broken')
  equal({ 1, 1 }, ed:eval('[g:attached, luaeval("#vim.lsp.get_clients()")]'))
end)

for _, pull in ipairs({ false, true }) do
  test('a file that has no buffer gets its new diagnostics too, ' .. (pull and 'pulled' or 'pushed'), {
    files = { ['a.txt'] = 'open\n', ['closed.txt'] = 'broken before\nfine\n', ['other.md'] = 'fine\n' },
  }, function(ed, harness)
    local edits = { '*** Update File: closed.txt', '-fine', '+broken since', '*** Add File: new.txt', '+broken too' }
    vim.list_extend(edits, { '*** Update File: other.md', '-fine', '+broken elsewhere' })
    harness:play(patch(unpack(edits)), { say = 'ok' })
    ed:command('edit a.txt')
    ed:sees('open')
    ed:lua(start_language_server, pull)
    ed:until_('the server', function()
      return vim.g.attached == 1
    end)
    ed:command('Agent ask go')
    ed:turns(1)
    equal(
      '\nclosed.txt:2: error: undefined: broken since\nnew.txt:1: error: undefined: broken too\n',
      harness:request(2).text:match('<new_diagnostics>(.*)</new_diagnostics>')
    )
    equal({ 1, 0 }, ed:eval('[g:attached, bufloaded("closed.txt")]'))
    equal({ 'a.txt' }, ed:eval('keys(luaeval("documents"))'))
  end)
end

--- Opens a.txt, clean, beside a running sidecar.
local function open_clean(ed)
  ed:command('Agent')
  ed:becomes('idle')
  ed:command('wincmd h | edit a.txt')
  ed:sees('line 20')
end

for name, keys in pairs({
  ['a keystroke'] = 'normal! Imy ',
  ['a keystroke and a write'] = 'exe "normal! Imy " | write',
}) do
  test(name .. ' between an edit and the reload loses neither', twenty, function(ed, harness)
    harness:play(patch('*** Update File: a.txt', '-line 10', '+LINE 10'), { say = 'ok' })
    open_clean(ed)
    ed:lua(function(typed)
      local routes, buf = require('agent-sidecar.routes').notifications, vim.fn.bufnr()
      local reload = routes['agent/files/changed']
      routes['agent/files/changed'] = function(params)
        vim.api.nvim_buf_call(buf, function()
          vim.cmd(typed)
        end)
        reload(params)
      end
    end, keys)
    ed:command('Agent ask go')
    ed:turns(1)

    local both = { 'my line 1', [10] = 'LINE 10' }
    ed:buffer_is('a.txt', text(20, both))
    ed:sees(keys:find('write') and 'written' or '[+]')
    equal(rig.numbered(20, keys:find('write') and both or { [10] = 'LINE 10' }), harness:file('a.txt'))
  end)
end

test("a command's change under unsaved text is merged, and written without a question", twenty, function(ed, harness)
  harness:play(rig.exec("sed -i 's/line 10/ten/' a.txt"), { say = 'ok' })
  open_clean(ed)
  ed:type('ccmine<Esc>')
  ed:command('Agent ask go')
  ed:turns(1)
  ed:buffer_is('a.txt', text(20, { 'mine', [10] = 'ten' }))
  ed:command('write')
  ed:sees('written')
  equal(rig.numbered(20, { 'mine', [10] = 'ten' }), harness:file('a.txt'))
end)

test("a command's change to the user's own words keeps both, and says so", twenty, function(ed, harness)
  harness:play(rig.exec("sed -i '1s/line/theirs/' a.txt"), { say = 'ok' })
  open_clean(ed)
  ed:type('cwmine<Esc>')
  ed:command('Agent ask go')
  ed:turns(1)
  ed:shows('chat', 'changed the same place')
  has(ed:eval('join(getbufline("a.txt", 1, 5), "|")'), 'mine 1|=======|theirs 1|>>>>>>>')
end)
