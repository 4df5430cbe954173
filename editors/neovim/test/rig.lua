-- What tests are written with.
local Editor = require('editor')
local Harness = require('harness')

local M = { tests = {}, wait = Editor.wait, await_end = Editor.await_end }

--- Declares a test. Its body gets an editor, the harness, and a way to start more editors.
--- The scenario is the harness's, with `devbox` for the remote machine's files,
--- and `editor` for the first editor's options.
function M.test(name, scenario, body)
  table.insert(M.tests, { name = name, scenario = scenario, body = body })
end

--- Runs a test, and returns what went wrong.
function M.run(test)
  local folder, editors, harness = vim.fn.tempname(), {}, nil
  vim.fn.mkdir(folder, 'p')
  local function start_editor(options)
    table.insert(editors, Editor.start(harness, folder, options))
    return editors[#editors]
  end
  local ok, failure = xpcall(function()
    harness = Harness.start(test.scenario, folder, Editor.wait)
    test.body(start_editor(test.scenario.editor), harness, start_editor)
    for _, editor in ipairs(editors) do
      local messages = editor.exited and '' or editor:eval('execute("messages")')
      assert(not messages:find('stack traceback') and not messages:find('E%d+:'), messages)
    end
  end, debug.traceback)
  for _, editor in ipairs(editors) do
    failure = not ok and failure .. '\n' .. editor:screen():gsub('  +', '  '):gsub('\n[~ │]*%f[\n]', ''):sub(-2500)
      or nil
    editor:quit()
  end
  if harness then
    for _, pid in ipairs(harness:sidecars()) do -- those that stay behind
      vim.uv.kill(pid, 'sigterm')
      Editor.await_end(pid)
    end
    harness:stop()
  end
  vim.fn.delete(folder, 'rf')
  return failure
end

function M.equal(expected, actual)
  if not vim.deep_equal(expected, actual) then
    error(('expected %s\n     got %s'):format(vim.inspect(expected), vim.inspect(actual)), 2)
  end
end

function M.has(text, part)
  if not text:find(part, 1, true) then
    error(('%q is not in:\n%s'):format(part, text:sub(-2000)), 2)
  end
end

function M.lacks(text, part)
  if text:find(part, 1, true) then
    error(('%q should not be in:\n%s'):format(part, text:sub(-2000)), 2)
  end
end

--- A reply that runs a command.
function M.exec(command, arguments)
  arguments = vim.tbl_extend('error', { cmd = command }, arguments or {})
  return { tool = 'exec_command', arguments = arguments }
end

--- A reply that applies a patch, given as the lines between its first and last.
function M.patch(...)
  local input = table.concat({ '*** Begin Patch', ... }, '\n') .. '\n*** End Patch\n'
  return { tool = 'apply_patch', arguments = { input = input } }
end

--- A reply that makes the calls of several at once.
function M.together(first, ...)
  return vim.tbl_extend('error', first, { calls = { ... } })
end

--- Lines "line 1" to "line N" with some replaced, each with its line end.
function M.numbered(count, replaced)
  local lines = {}
  for i = 1, count do
    lines[i] = ((replaced or {})[i] or 'line ' .. i) .. '\n'
  end
  return table.concat(lines)
end

--- Waits until a file holds exactly this.
function M.becomes(harness, name, content)
  M.wait(('%s to hold %q'):format(name, content), function()
    return harness:file(name) == content
  end)
end

M.untrusted = 'approval_policy = "untrusted"'

return M
