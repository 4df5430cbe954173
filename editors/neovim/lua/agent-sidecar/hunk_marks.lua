-- How the agent's undecided hunks look in a real buffer, and the keys that it has meanwhile.
local config = require('agent-sidecar.config')
local text = require('agent-sidecar.text')
local ui = require('agent-sidecar.ui')

local api = vim.api
local namespace = api.nvim_create_namespace('agent-sidecar.hunks')
local starts = api.nvim_create_namespace('agent-sidecar.hunk-starts')
local M = {}

--- How many of a hunk's old lines are shown. The review has them all.
local max_old_lines = 100

--- The buffer-local mappings, such as gitsigns' ]c, that each marked buffer had before.
--- @type table<integer, table[]>
local displaced = {}

--- @return string[]
local function all_keys()
  local keys = {}
  for action in pairs(config.options.keys.hunks) do
    vim.list_extend(keys, ui.keys('hunks', action))
  end
  return keys
end

--- @param buf integer
--- @param actions table<string, agent.Action>
local function borrow_keys(buf, actions)
  displaced[buf] = displaced[buf] or {}
  api.nvim_buf_call(buf, function()
    for _, key in ipairs(all_keys()) do
      local map = vim.fn.maparg(key, 'n', false, true)
      local ours = vim.iter(vim.tbl_values(actions)):any(function(action)
        return action[1] == map.desc
      end)
      if map.buffer == 1 and not ours then
        table.insert(displaced[buf], map)
      end
    end
  end)
  ui.bind(buf, 'hunks', actions)
end

--- @param buf integer
function M.clear(buf)
  local maps = displaced[buf]
  displaced[buf] = nil
  if not maps or not api.nvim_buf_is_valid(buf) then
    return
  end
  api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  api.nvim_buf_clear_namespace(buf, starts, 0, -1)
  for _, key in ipairs(all_keys()) do
    pcall(vim.keymap.del, 'n', key, { buffer = buf })
  end
  api.nvim_buf_call(buf, function()
    vim.tbl_map(vim.fn.mapset, maps)
  end)
end

--- @param buf integer
--- @param hunk agent.Hunk
--- @return agent.Chunk[][]
local function old_lines(buf, hunk)
  local lines, tab = {}, (' '):rep(vim.bo[buf].tabstop)
  for line in hunk.diff:gmatch('\n%-([^\r\n]*)') do
    if #lines == max_old_lines then
      lines[#lines + 1] =
        { { '… ' .. text.count(hunk.oldLines - #lines, 'more line'), 'AgentMuted' } }
      break
    end
    local padded = line:gsub('\t', tab) .. (' '):rep(vim.o.columns)
    lines[#lines + 1] = { { padded, 'AgentRemovedLine' } }
  end
  return lines
end

--- The line that stands for a hunk: its first or, for a deletion, the one after the gap.
--- @param buf integer
--- @param hunk agent.Hunk
--- @return integer
function M.anchor(buf, hunk)
  return math.max(math.min(hunk.newStart, api.nvim_buf_line_count(buf)), 1)
end

--- @param buf integer
--- @return integer[] lines on which the hunks that are drawn now start, from the top
function M.anchors(buf)
  return vim.tbl_map(function(mark)
    return mark[2] + 1
  end, api.nvim_buf_get_extmarks(buf, starts, 0, -1, {}))
end

--- @param buf integer
--- @param hunk agent.Hunk
local function draw_hunk(buf, hunk)
  local count, later = api.nvim_buf_line_count(buf), {}
  for _, line in ipairs(hunk.laterLines or {}) do
    later[line] = true
  end
  for line = hunk.newStart, math.min(hunk.newStart + hunk.newLines - 1, count) do
    if not later[line] then
      api.nvim_buf_set_extmark(buf, namespace, line - 1, 0, {
        sign_text = hunk.oldLines > 0 and '~' or '+',
        sign_hl_group = 'AgentAdded',
        line_hl_group = 'AgentAddedLine',
      })
    end
  end
  local revert = hunk.edited and 'edited since' or ui.key('hunks', 'revert') .. ' revert'
  api.nvim_buf_set_extmark(buf, starts, M.anchor(buf, hunk) - 1, 0, {
    sign_text = hunk.newLines == 0 and '-' or nil,
    sign_hl_group = 'AgentRemoved',
    virt_lines = old_lines(buf, hunk),
    virt_lines_above = hunk.newStart <= count,
    virt_text = { { (' %s keep · %s'):format(ui.key('hunks', 'keep'), revert), 'AgentMuted' } },
    hl_mode = 'combine',
  })
end

--- @param buf integer
--- @param hunks agent.Hunk[] at least one
--- @param actions table<string, agent.Action>
function M.draw(buf, hunks, actions)
  api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  api.nvim_buf_clear_namespace(buf, starts, 0, -1)
  for _, hunk in ipairs(hunks) do
    draw_hunk(buf, hunk)
  end
  borrow_keys(buf, actions)
  -- Neovim does not scroll up to lines that stand above the first.
  for _, win in ipairs(hunks[1].newStart == 1 and vim.fn.win_findbuf(buf) or {}) do
    api.nvim_win_call(win, function()
      if vim.fn.line('w0') == 1 then
        vim.fn.winrestview({
          topfill = math.min(hunks[1].oldLines, math.floor(vim.fn.winheight(0) / 2)),
        })
      end
    end)
  end
end

return M
