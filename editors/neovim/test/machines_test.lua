local rig = require('rig')
local test, equal, has, lacks, exec = rig.test, rig.equal, rig.has, rig.lacks, rig.exec

--- An ssh that reaches one host, whose home is a scratch folder.
local function fake_ssh(harness)
  local bin, home = harness.info.home .. '/../bin', harness.info.home .. '/../far'
  vim.fn.mkdir(bin, 'p')
  vim.fn.mkdir(home, 'p')
  home = vim.uv.fs_realpath(home)
  vim.fn.writefile({
    '#!/bin/sh',
    'case "$*" in -G*) exit 0 ;; *me@far.test*) ;; *) echo "ssh: Could not resolve hostname" >&2; exit 255 ;; esac',
    'for last; do :; done',
    ('cd %s && exec env -i HOME="$PWD" SHELL=/bin/sh PATH=/usr/bin:/bin sh -c "$last"'):format(home),
  }, bin .. '/ssh')
  vim.fn.setfperm(bin .. '/ssh', 'rwxr-xr-x')
  return vim.uv.fs_realpath(bin), home
end

local function add(ed, host)
  ed:type('a')
  ed:pick('An ssh host')
  ed:sees('ssh host, such as')
  ed:type(host .. '<CR>')
  ed:sees('Its name here: ' .. host:match('(%w+)%.test'))
  ed:type('<CR>')
  ed:pick('A mirror')
  ed:sees('Folder for the mirror')
  ed:type('~/app<CR>')
end

test(
  'one is added with a mirror, used and removed, with no restart',
  { files = { ['go.mod'] = 'module m\n' } },
  function(ed, harness)
    local bin, home = fake_ssh(harness)
    ed:command(('let $PATH = "%s:" .. $PATH | Agent machines'):format(bin))
    ed:shows('machines', 'devbox  ready · in use')
    local sidecar = ed:sidecar_pid()
    add(ed, 'typo.test')
    ed:shows('chat', 'typo was not added')
    add(ed, 'me@far.test')
    lacks(ed:shows('machines', 'far  ready · in use · ssh me@far.test\n  mirror ~/app'), 'typo')

    ed:point_at('machines', 'far ')
    ed:type('p')
    ed:shows('machines', 'far  ready · primary')
    harness:play(exec('cat go.mod; pwd'), { say = 'ok' })
    ed:command('Agent ask go')
    has(ed:turns(1), '│ module m\n  │ ' .. home .. '/app')

    ed:point_at('machines', 'devbox ')
    ed:type('u')
    ed:shows('machines', 'devbox  ready · not in use')
    ed:point_at('machines', 'far ')
    ed:type('d')
    ed:pick('Remove')
    ed:shows('chat', 'Removed far')
    ed:sees_no('ssh me@far.test')
    equal(sidecar, ed:sidecar_pid())
  end
)

test('ports and jobs are listed, attached to and stopped', {}, function(ed, harness)
  local job = exec('echo serving; exec sleep 600', { environment_id = 'devbox', detach = true, yield_time_ms = 250 })
  harness:play(job, { say = 'ok' })
  ed:command('lua vim.ui.open = function() end')
  ed:command('Agent machines')
  ed:command('Agent ask go')
  ed:point_at('machines', 'job    echo serving')
  ed:turns(1)
  ed:type('<CR>')
  ed:sees('takes only Ctrl-C')
  ed:command('close')

  ed:point_at('machines', 'devbox ')
  ed:type('f')
  ed:sees('Port:')
  ed:type('3999<CR>')
  ed:point_at('machines', 'port   devbox:3999 is at http')
  ed:type('d')
  ed:sees_no('port   devbox')

  ed:command('Agent new')
  ed:point_at('machines', '(another thread)')
  ed:type('d')
  ed:pick('Stop')
  ed:sees_no('job    echo')
end)
