-- A search for faults in a change, whose findings go to the quickfix list.
local files = require('agent-sidecar.files')
local panel = require('agent-sidecar.panel')
local task = require('agent-sidecar.task')
local text = require('agent-sidecar.text')
local threads = require('agent-sidecar.threads')

local M = {}

--- The quickfix list's type for each priority.
local types = { [0] = 'E', 'E', 'W', 'I' }

--- @param findings agent.Finding[]
local function fill_quickfix(findings)
  local entries = vim.tbl_map(function(finding)
    return {
      filename = files.buffer_name(finding.environmentId, finding.uri),
      module = text.one_line(finding.environmentId .. ':' .. finding.path),
      lnum = finding.startLine,
      end_lnum = finding.endLine,
      type = types[finding.priority],
      text = text.one_line(('P%d %s: %s'):format(finding.priority, finding.title, finding.body)),
    }
  end, findings)
  vim.fn.setqflist({}, ' ', { title = 'Agent findings', items = entries })
end

--- @async
--- @param target string any of "base BRANCH", "commit SHA" and "on MACHINE", and then the focus
function M.start(target)
  local thread = threads.current()
  panel.open()
  thread:call('agent/codeReview/start', { command = target })
  thread.transcript:scroll_to_end()
end

--- It opens no window, since the user may be typing.
--- @param thread agent.Thread
--- @param findings agent.Finding[]
function M.found(thread, findings)
  fill_quickfix(findings)
  thread:report(text.count(#findings, 'finding') .. ' in the quickfix list: :Agent findings')
end

--- Opens the list of the thread's latest findings.
--- @async
function M.list()
  local latest = vim.iter(threads.current().transcript.blocks):rev():find(function(block)
    return vim.tbl_get(block, 'item', 'findings') ~= nil
  end)
  fill_quickfix(
    (latest or task.fail('There are no findings. :Agent code-review looks for some.')).item.findings
  )
  panel.leave()
  vim.cmd('stopinsert | copen')
end

return M
