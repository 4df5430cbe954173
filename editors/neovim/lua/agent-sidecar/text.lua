-- Values as a person reads them.
local M = {}

--- Splits text at LF or CRLF. A final line end starts no further line.
--- @param text string
--- @return string[]
function M.lines(text)
  local lines = vim.split((text:gsub('\r\n', '\n')), '\n', { plain = true })
  if lines[#lines] == '' then
    lines[#lines] = nil
  end
  return lines
end

--- @param text string
--- @return string
function M.one_line(text)
  return (text:gsub('[%z\1-\31\127]+', ' '))
end

--- Shortens text to one line of at most `width` cells.
--- @param text string
--- @param width integer
--- @return string
function M.fit(text, width)
  text = M.one_line(text)
  if vim.fn.strdisplaywidth(text) <= width then
    return text
  end
  text = vim.fn.strcharpart(text, 0, width)
  while text ~= '' and vim.fn.strdisplaywidth(text) >= width do
    text = vim.fn.slice(text, 0, -1)
  end
  return text .. '…'
end

--- Where two lists of lines differ: from `first`, up to a last line in each.
--- @param old string[]
--- @param new string[]
--- @return integer first
--- @return integer old_last
--- @return integer new_last
function M.difference(old, new)
  local first, old_last, new_last = 1, #old, #new
  while first <= old_last and old[first] == new[first] do
    first = first + 1
  end
  while first <= math.min(old_last, new_last) and old[old_last] == new[new_last] do
    old_last, new_last = old_last - 1, new_last - 1
  end
  return first, old_last, new_last
end

--- @param n integer
--- @param noun string
--- @return string
function M.count(n, noun)
  return ('%d %s%s'):format(n, noun, n == 1 and '' or 's')
end

--- @param ms integer
--- @return string
function M.duration(ms)
  if ms < 1000 then
    return ms .. 'ms'
  elseif ms < 60000 then
    return ('%.1fs'):format(ms / 1000)
  end
  return ('%dm%02ds'):format(math.floor(ms / 60000), math.floor(ms / 1000) % 60)
end

--- @param cost number
--- @return string
function M.dollars(cost)
  return (cost < 0.1 and '$%.4f' or '$%.2f'):format(cost)
end

--- @param n integer
--- @return string
function M.tokens(n)
  return n < 1000 and tostring(n) or math.floor(n / 1000 + 0.5) .. 'k'
end

--- The path in a file URI, which may belong to any machine.
--- @param uri string
--- @return string
function M.path(uri)
  return vim.uri_decode((uri:gsub('^file://', '')))
end

local setting_names = {
  reasoningEffort = 'effort',
  approvalPolicy = 'approvals',
  sandboxMode = 'sandbox',
  environments = 'machines',
  dynamicTools = 'tools',
  outputSchema = 'schema',
}

--- @param keys string[] of agent.Settings
--- @return string
function M.settings(keys)
  local names = vim.tbl_map(function(key)
    return setting_names[key] or key
  end, keys)
  return table.concat(names, ', ')
end

--- @param input agent.Input any but text
--- @return string
function M.attachment(input)
  if input.type == 'diagnostics' then
    return M.count(#input.diagnostics, 'diagnostic')
  elseif not input.uri then
    return input.type
  end
  local name = M.path(input.uri)
  if (input.environmentId or 'local') == 'local' then
    name = vim.fn.fnamemodify(name, ':~:.')
  else
    name = input.environmentId .. ':' .. name
  end
  return input.startLine and ('%s:%d-%d'):format(name, input.startLine, input.endLine) or name
end

return M
