-- Coroutines that let a conversation with the sidecar, or with the user, read top to bottom.
local M = {}

--- @param co thread
local function step(co, ...)
  local ok, failure = coroutine.resume(co, ...)
  if ok then
    return
  elseif type(failure) ~= 'table' then
    error(debug.traceback(co, failure), 0)
  elseif failure.message then
    require('agent-sidecar.threads').current():report(failure.message, vim.log.levels.ERROR)
  end
end

--- Starts a task. If it raises an agent.Error, the user is told.
--- @param body async fun(...)
function M.run(body, ...)
  step(coroutine.create(body), ...)
end

--- Runs a task to its end, for the few callers that Neovim does not let answer later.
--- @param timeout_ms integer
--- @param body async fun(): any
--- @return any result of the body, or nil if the time ran out
function M.block(timeout_ms, body)
  local results
  M.run(function()
    results = { body() }
  end)
  vim.wait(timeout_ms, function()
    return results ~= nil
  end, 10)
  return results and results[1]
end

--- Ends the running task with a message for the user.
--- @param format string
--- @return any never so that `value or fail()` has the type of the value
function M.fail(format, ...)
  error({ message = format:format(...) })
end

--- Suspends the running task until `start` calls back, and returns what it was called with.
--- @async
--- @param start fun(done: fun(first?: any, second?: any))
--- @return any, any
function M.await(start)
  local co = assert(coroutine.running())
  local early, suspended, called
  start(function(...)
    if called then
      return
    end
    called = true
    if suspended then
      step(co, ...)
    else
      early = { ... }
    end
  end)
  if early then
    return early[1], early[2]
  end
  suspended = true
  return coroutine.yield()
end

--- Waits for one of vim.ui's dialogs. If the user gives up, the task ends quietly.
--- @async
--- @param open fun(done: fun(answer?: any))
--- @return any answer
local function ask(open)
  local answer = M.await(open)
  vim.cmd.redraw() -- or the next message, below Neovim's own dialog, would wait for Enter
  return answer or error({})
end

--- Lets the user pick an item. If they pick none, the task ends quietly.
--- @async
--- @generic T
--- @param prompt string
--- @param items T[]
--- @param describe fun(item: T): string
--- @return T
function M.pick(prompt, items, describe)
  local one_line = require('agent-sidecar.text').one_line
  return ask(function(done)
    vim.ui.select(items, {
      prompt = one_line(prompt),
      kind = 'agent-sidecar',
      format_item = function(item)
        return one_line(describe(item))
      end,
    }, done)
  end)
end

--- Asks before something that cannot be taken back. Unless the user agrees, the task ends quietly.
--- @async
--- @param question string
--- @param action string
function M.confirm(question, action)
  if M.pick(question, { 'Cancel', action }, tostring) ~= action then
    error({})
  end
end

--- Asks for a line of text. If the user gives up, the task ends quietly.
--- @async
--- @param prompt string
--- @param default? string
--- @return string
function M.input(prompt, default)
  return ask(function(done)
    vim.ui.input({ prompt = prompt, default = default }, done)
  end)
end

return M
