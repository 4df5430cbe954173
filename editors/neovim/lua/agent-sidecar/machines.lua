-- A window that lists the machines, with their folders, ports and commands, and changes them.
local files = require('agent-sidecar.files')
local panel = require('agent-sidecar.panel')
local ports = require('agent-sidecar.ports')
local setup = require('agent-sidecar.machine_setup')
local sidecar = require('agent-sidecar.sidecar')
local task = require('agent-sidecar.task')
local terminals = require('agent-sidecar.terminal')
local threads = require('agent-sidecar.threads')
local ui = require('agent-sidecar.ui')

local api = vim.api
local M = {}

--- What a line is about: its machine and, at most, one thing there.
--- @class agent.MachineRow
--- @field machine agent.Machine
--- @field forward? agent.Forward
--- @field terminal? agent.Terminal
--- @field job? agent.Job of another thread

--- @type integer?
local buf
--- @type agent.MachineRow[] by line number
local rows = {}
--- @type agent.Machine[], table<string, agent.Job[]>
local machines, jobs = {}, {}
local asked = 0

local status_groups = { ready = 'AgentOk', failed = 'AgentError', idle = 'AgentMuted' }

--- @return boolean
local function is_open()
  return buf ~= nil and api.nvim_buf_is_loaded(buf)
end

local function draw()
  local lines = {}
  rows = {}
  for _, machine in ipairs(machines) do
    local function add(line, row)
      lines[#lines + 1] = line
      rows[#lines] = vim.tbl_extend('error', row or {}, { machine = machine })
    end
    local function detail(name, value, row)
      add({ { ('  %-7s'):format(name), 'AgentMuted' }, { value } }, row)
    end
    local role = machine.primary and 'primary' or machine.selected and 'in use' or 'not in use'
    add({
      { machine.id .. '  ', 'AgentMachine' },
      { machine.status, status_groups[machine.status] or 'AgentWarning' },
      { (' · %s · %s'):format(role, machine.route), 'AgentMuted' },
    })
    if machine.error then
      add({ { '  ' .. machine.error, 'AgentError' } })
    end
    if machine.folder then
      detail(machine.mirror and 'mirror' or 'folder', machine.folder)
    end
    for _, forward in ipairs(machine.forwards) do
      detail('port', ports.describe(forward), { forward = forward })
    end
    local own = {}
    for _, terminal in ipairs(machine.terminals) do
      own[terminal.jobId or ''] = true
      detail(terminal.jobId and 'job' or 'runs', terminal.command, { terminal = terminal })
    end
    for _, job in ipairs(jobs[machine.id] or {}) do
      if not own[job.jobId] and job.threadId ~= threads.current().id then
        detail('job', job.command .. '  (another thread)', { job = job })
      end
    end
  end
  ui.update(assert(buf), lines)
  for _, win in ipairs(vim.fn.win_findbuf(assert(buf))) do
    local rows_needed = api.nvim_win_text_height(win, {}).all + 1
    api.nvim_win_set_height(win, math.min(rows_needed, math.floor(vim.o.lines / 2)))
  end
end

--- Brings the list up to date, if it is open. Only machines that are connected are asked for jobs.
--- @async
function M.refresh()
  -- A thread that cannot start would announce that, and so be asked again for ever.
  if not is_open() or not sidecar.running() or threads.current().refused then
    return
  end
  asked = asked + 1
  local attempt = asked
  local function wanted()
    return attempt == asked and is_open()
  end
  local listed = threads.current():try('agent/machine/list')
  if not listed or not wanted() then
    return
  end
  machines = listed.machines
  draw()
  for _, machine in ipairs(machines) do
    if machine.status == 'ready' then
      task.run(function()
        local found = sidecar.try('agent/job/list', { environmentId = machine.id })
        if found and wanted() then
          jobs[machine.id] = found.jobs
          draw()
        end
      end)
    end
  end
end

--- @async
--- @param row agent.MachineRow
local function open(row)
  if row.forward then
    vim.ui.open(row.forward.url)
  elseif row.terminal then
    terminals.open(row.terminal.itemId)
  elseif row.job then
    task.confirm('This job belongs to another thread.', 'Resume that thread, and attach')
    threads.resume(row.job.threadId)
    terminals.open_job(row.job.jobId)
  else
    files.show(
      threads.current():call('agent/file/stat', { environmentId = row.machine.id, path = '' })
    )
  end
end

--- @async
--- @param row agent.MachineRow
local function remove(row)
  local thread, id = threads.current(), row.machine.id
  if row.forward then
    local port = { environmentId = id, port = row.forward.port, reverse = row.forward.reverse }
    thread:call('agent/port/stop', port)
  elseif row.terminal then
    task.confirm('Stop ' .. row.terminal.command .. '?', 'Stop')
    thread:call('agent/terminal/kill', { terminalId = row.terminal.terminalId })
  elseif row.job then
    task.confirm('Stop ' .. row.job.command .. '?', 'Stop')
    sidecar.call('agent/job/stop', { environmentId = id, jobId = row.job.jobId })
  else
    setup.remove(id)
  end
end

--- @param description string
--- @param body async fun(row: agent.MachineRow)
--- @return agent.Action
local function on_row(description, body)
  return {
    description,
    function()
      body(rows[vim.fn.line('.')] or task.fail('The cursor is not on a machine.'))
      M.refresh()
    end,
  }
end

--- @return integer buf
local function create()
  local created = ui.scratch('machines')
  vim.bo[created].bufhidden = 'wipe'
  ui.bind(created, 'machines', {
    open = on_row('Browse the machine, open the port, or attach to the command', open),
    add = { 'Add a machine', setup.add },
    remove = on_row('Remove the machine, or stop the port or command', remove),
    use = on_row('Use the machine in this project, or stop using it', function(row)
      setup.toggle(row.machine)
    end),
    primary = on_row('Make it the primary of this project', function(row)
      setup.make_primary(row.machine.id)
    end),
    folder = on_row("Change this project's folder or mirror there", function(row)
      setup.change_folder(row.machine.id)
    end),
    forward = on_row('Forward one of its ports', function(row)
      ports.forward(row.machine.id .. ':' .. task.input('Port: '))
    end),
    close = {
      'Close',
      function()
        api.nvim_buf_delete(created, { force = true })
      end,
    },
  })
  api.nvim_create_autocmd('BufWinLeave', {
    buffer = created,
    callback = function()
      for _, win in ipairs(vim.fn.win_findbuf(created)) do
        vim.w[win].agent_window = nil -- it may go on to show a file
      end
    end,
  })
  vim.bo[created].filetype = 'agentmachines'
  return created
end

--- @async
--- @param word? string "add" to add one at once
function M.open(word)
  if word == 'add' then
    return setup.add()
  elseif word then
    task.fail('Use "add", or no word for the list.')
  end
  threads.current():settings()
  panel.leave()
  buf = is_open() and buf or create()
  local win = vim.fn.bufwinid(buf)
  if win == -1 then
    win = api.nvim_open_win(buf, false, { split = 'below', height = 4 })
    vim.w[win].agent_window = true
    ui.set_local(win, { number = false, relativenumber = false, signcolumn = 'no', wrap = true })
    ui.set_local(win, { breakindent = true, linebreak = true, cursorline = true, list = false })
    local keys = ('%s add  %s keys'):format(ui.key('machines', 'add'), ui.key('machines', 'help'))
    ui.set_bar(win, { { 'Machines', 'AgentTitle' } }, { { keys, 'AgentMuted' } })
  end
  api.nvim_set_current_win(win)
  vim.cmd('stopinsert')
  M.refresh()
end

api.nvim_create_autocmd('User', {
  group = ui.group,
  pattern = 'AgentStatusChanged',
  callback = function()
    task.run(M.refresh)
  end,
})

return M
