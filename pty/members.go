package pty

import "agent-sidecar/pty/internal/keeper"

// Members returns the ids of the command's live processes, on Linux. They are for
// looking only: by the time one is used, it may be another process's.
func (p *Process) Members() []int { return keeper.Members(p.link.keeper.Pid, p.job.id, p.job.pid) }
