package pty

import (
	"context"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/pty/internal/keeper"
)

// A Process is a running command and its descendants.
type Process struct {
	link *link
	job  *job

	outputs  []*output
	terminal *os.File // the master side, or nil on pipes
	// slave is held until the leader exits, so that a command that closes its
	// streams can still open /dev/tty.
	slave *os.File

	writing *semaphore.Weighted // keeps each Write whole
	stdin   *os.File            // nil for the null device

	events chan machine.Event
	err    error // valid once events is closed

	// abandoned ends when Terminate has left nobody whose output could matter.
	abandoned context.Context
	abandon   context.CancelFunc
}

// Events delivers output and the exit, which follows all that the leader wrote.
// An event's Data is valid until the next receive, and a slow receiver slows the
// process. The channel must be read until it closes, unless the Supervisor does.
func (p *Process) Events() <-chan machine.Event { return p.events }

// Err says why Events closed: io.EOF after the exit and the end of all output.
func (p *Process) Err() error { return p.err }

// Interrupt sends SIGINT to the foreground job of a terminal, or else to the leader's group.
func (p *Process) Interrupt() error {
	if p.terminal != nil {
		return control(p.terminal, func(fd int) error { return unix.IoctlSetInt(fd, unix.TIOCSIG, int(unix.SIGINT)) })
	}
	return p.signal(keeper.Interrupt)
}

// Terminate sends SIGTERM to every descendant, and SIGKILL to those that remain
// a second later. It does not wait.
func (p *Process) Terminate() error {
	// A stranger may have been handed the output, and would hold it open for ever.
	context.AfterFunc(p.job.gone, p.abandon)
	return p.signal(keeper.Terminate)
}

// Gone is closed once no descendant is left.
func (p *Process) Gone() <-chan struct{} { return p.job.gone.Done() }

func (p *Process) signal(op keeper.Op) error {
	if p.job.gone.Err() != nil {
		return nil
	}
	return p.link.conn.Send(keeper.Message{Op: op, Job: p.job.id})
}

// run delivers the events in their order.
func (p *Process) run(wholeTree bool) {
	var caughtUp, ended sync.WaitGroup
	for _, out := range p.outputs {
		caughtUp.Add(1)
		ended.Go(func() {
			out.follow(p.job.exited, p.emit)
			caughtUp.Done()
			out.follow(p.abandoned, p.emit)
		})
	}
	caughtUp.Wait()
	<-p.job.exited.Done()
	closeAll(p.slave)
	if p.link.ctx.Err() == nil {
		p.emit(machine.Event{Exit: p.job.exit()})
	}
	ended.Wait()

	p.closeStdio()
	if wholeTree {
		<-p.Gone()
	}
	if p.err = context.Cause(p.link.ctx); p.err == nil {
		p.err = io.EOF
	}
	close(p.events)
}

// emit reports whether anyone still listens.
func (p *Process) emit(event machine.Event) bool {
	select {
	case p.events <- event:
		return true
	case <-p.link.ctx.Done():
		return false
	}
}

func (j *job) exit() *machine.Exit {
	if j.status.Signaled() {
		return &machine.Exit{Code: 128 + int(j.status.Signal()), Signal: unix.SignalName(j.status.Signal())}
	}
	return &machine.Exit{Code: j.status.ExitStatus()}
}
