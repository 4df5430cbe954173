-- Unsaved buffers. The sidecar edits such a buffer instead of its file. It hears of clean ones
-- too, so that it knows what a buffer started from when the file changes under it.
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')

local api = vim.api
local M = {}

--- A larger buffer is sent only while it is modified.
local max_clean_bytes = 2 ^ 20
local save_timeout_ms = 2000

--- @class agent.Document
--- @field uri string
--- @field eol string
--- @field version integer
--- @field modified? boolean as the sidecar was last told
--- @field lone_cr boolean whether LSP, to which a CR ends a line too, counts lines differently
--- @field sent integer how many lines the sidecar has
--- @field count integer how many the buffer has
--- @field head? integer how many lines at the start are as sent; nil if all are
--- @field tail? integer how many at the end are

--- @type table<integer, agent.Document>
local documents = {}

--- Versions never repeat, so an edit cannot land on a buffer that was closed and opened again.
local last_version = 0

--- @param document agent.Document
--- @return { uri: string, version: integer }
local function next_version(document)
  last_version = last_version + 1
  document.version = last_version
  return { uri = document.uri, version = last_version }
end

--- @param buf integer
--- @return string
local function eol_of(buf)
  return vim.bo[buf].fileformat == 'dos' and '\r\n' or '\n'
end

--- @param buf integer
--- @param first integer
--- @param last integer
--- @return string
local function text_of(buf, first, last)
  local lines = api.nvim_buf_get_lines(buf, first, last, false)
  lines[#lines + 1] = ''
  return table.concat(lines, eol_of(buf))
end

--- @param buf integer
--- @return boolean
local function modified(buf)
  return vim.fn.getbufvar(buf, '&modified') == 1
end

--- @param buf integer
--- @return boolean
local function followed(buf)
  return api.nvim_buf_is_loaded(buf)
    and vim.bo[buf].buftype == ''
    and not vim.bo[buf].binary
    and vim.startswith(api.nvim_buf_get_name(buf), '/')
    and (
      modified(buf)
      or api.nvim_buf_get_offset(buf, api.nvim_buf_line_count(buf)) <= max_clean_bytes
    )
end

--- @param buf integer
local function close(buf)
  sidecar.notify('textDocument/didClose', { textDocument = { uri = documents[buf].uri } })
  documents[buf] = nil
end

--- @param text string
--- @return boolean
local function has_lone_cr(text)
  return text:find('\r[^\n]') ~= nil
end

--- @param buf integer
--- @param document agent.Document
local function send_change(buf, document)
  local count = api.nvim_buf_line_count(buf)
  local change = {
    range = {
      start = { line = document.head, character = 0 },
      ['end'] = { line = document.sent - document.tail, character = 0 },
    },
    text = text_of(buf, document.head, count - document.tail),
  }
  document.lone_cr = document.lone_cr or has_lone_cr(change.text)
  sidecar.notify('textDocument/didChange', {
    textDocument = next_version(document),
    contentChanges = { document.lone_cr and { text = text_of(buf, 0, -1) } or change },
  })
  document.sent, document.count, document.head, document.tail = count, count, nil, nil
end

--- @param buf integer
local function open(buf)
  local text, count = text_of(buf, 0, -1), api.nvim_buf_line_count(buf)
  local document = {
    uri = vim.uri_from_bufnr(buf),
    eol = eol_of(buf),
    lone_cr = has_lone_cr(text),
    sent = count,
    count = count,
  }
  documents[buf] = document
  sidecar.notify('textDocument/didOpen', {
    textDocument = vim.tbl_extend('error', next_version(document), {
      languageId = vim.bo[buf].filetype,
      text = text,
    }),
  })

  local function forget()
    if documents[buf] == document then
      close(buf)
    end
  end
  api.nvim_buf_attach(buf, false, {
    on_lines = function(_, _, _, first, last, new_last)
      if documents[buf] ~= document then
        return true
      end
      document.head = math.min(document.head or first, first)
      document.tail = math.max(math.min(document.tail or math.huge, document.count - last), 0)
      document.count = document.count + new_last - last
    end,
    on_detach = forget,
  })
end

--- Tells the sidecar whatever it has yet to hear of a buffer.
--- @param buf integer
local function sync(buf)
  local document = documents[buf]
  local wanted = sidecar.running() and followed(buf)
  if
    document
    and not (wanted and document.uri == vim.uri_from_bufnr(buf) and document.eol == eol_of(buf))
  then
    close(buf)
  end
  if wanted and not documents[buf] then
    open(buf)
  elseif wanted and document.head then
    send_change(buf, document)
  end
  document = documents[buf]
  if document and document.modified ~= modified(buf) then
    document.modified = modified(buf)
    sidecar.notify('agent/buffer/state', { uri = document.uri, modified = document.modified })
  end
end

function M.sync_all()
  for _, buf in ipairs(api.nvim_list_bufs()) do
    sync(buf)
  end
end

--- Returns the document that a write is about, unless it goes to another file.
--- @param event { buf: integer, match: string }
--- @return agent.Document?
local function written(event)
  sync(event.buf)
  return event.match == api.nvim_buf_get_name(event.buf) and documents[event.buf] or nil
end

--- Lets the sidecar merge in what the agent has changed in the file, which the write would overwrite.
--- @param event { buf: integer, match: string }
local function before_write(event)
  local document = written(event)
  if document then
    local params = { textDocument = { uri = document.uri }, reason = 1 }
    task.block(save_timeout_ms, function()
      sidecar.try('textDocument/willSaveWaitUntil', params)
    end)
  end
end

--- @param event { buf: integer, match: string }
local function after_write(event)
  local document = written(event)
  if document then
    sidecar.notify('textDocument/didSave', { textDocument = { uri = document.uri } })
  end
end

function M.start()
  local group = api.nvim_create_augroup('agent-sidecar.buffers', {})
  api.nvim_create_autocmd('BufWritePre', { group = group, callback = before_write })
  api.nvim_create_autocmd('BufWritePost', { group = group, callback = after_write })
  -- No event tells of a change to a buffer other than the current one, so all are looked at
  -- whenever Neovim has nothing else to do.
  api.nvim_create_autocmd({ 'SafeState', 'TextChangedP', 'BufModifiedSet' }, {
    group = group,
    callback = M.sync_all,
  })
  M.sync_all()
end

function M.stop()
  api.nvim_create_augroup('agent-sidecar.buffers', {})
  documents = {}
end

--- @param buf integer
--- @param position lsp.Position
--- @return lsp.Position position by Neovim's count of lines
local function locate(buf, position)
  if not documents[buf].lone_cr then
    return position
  end
  local row, row_start, line, line_start = 0, 1, 0, 1
  local text = text_of(buf, 0, -1)
  while line < position.line do
    local ending, after = text:match('(\r?\n?)()', text:find('[\r\n]', line_start))
    line, line_start = line + 1, after
    if ending ~= '\r' then
      row, row_start = row + 1, after
    end
  end
  return { line = row, character = line_start - row_start + position.character }
end

--- Applies one LSP edit with UTF-8 positions to a buffer's text as it was sent.
--- @param buf integer
--- @param edit lsp.TextEdit
local function apply(buf, edit)
  local from, to = locate(buf, edit.range.start), locate(buf, edit.range['end'])
  local replacement = text_of(buf, from.line, from.line + 1):sub(1, from.character) .. edit.newText
  local last = to.line
  if to.character > 0 or not replacement:find('^$') and not vim.endswith(replacement, '\n') then
    replacement = replacement .. text_of(buf, last, last + 1):sub(to.character + 1)
    last = last + 1
  end
  local lines = vim.split(replacement, eol_of(buf) == '\n' and '\n' or '\r?\n')
  if lines[#lines] == '' then
    lines[#lines] = nil
  end
  api.nvim_buf_set_lines(buf, from.line, last, false, lines)
end

--- @param buf integer
local function break_undo(buf)
  api.nvim_buf_call(buf, function()
    vim.cmd('let &l:undolevels = &l:undolevels')
  end)
end

--- Answers workspace/applyEdit: all of it or none, one undo step for each buffer, nothing saved.
--- Neovim's own handler reports success for an edit that it skipped as stale.
--- @param params lsp.ApplyWorkspaceEditParams
--- @return lsp.ApplyWorkspaceEditResult
function M.apply_edit(params)
  M.sync_all()
  local by_version = {}
  for buf, document in pairs(documents) do
    by_version[document.version] = buf
  end
  local changes = params.edit.documentChanges --[[@as lsp.TextDocumentEdit[] ]]
  for _, change in ipairs(changes) do
    local buf = by_version[change.textDocument.version]
    if not buf or not vim.bo[buf].modifiable then
      local why = buf and ' is not modifiable' or ' has changed in the editor'
      return { applied = false, failureReason = change.textDocument.uri .. why }
    end
  end

  for _, change in ipairs(changes) do
    local buf = by_version[change.textDocument.version]
    break_undo(buf)
    -- The sidecar lists edits from the top, so from the bottom their positions hold.
    for i = #change.edits, 1, -1 do
      apply(buf, change.edits[i] --[[@as lsp.TextEdit]])
    end
    break_undo(buf)
    sync(buf)
  end
  return { applied = true }
end

return M
