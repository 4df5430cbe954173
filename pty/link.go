package pty

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"agent-sidecar/pty/internal/keeper"
)

var errKeeperLost = errors.New("the process keeper was killed, so the outcome is unknown")

// A link is a Supervisor's connection to one keeper.
type link struct {
	conn   *keeper.Conn
	keeper *os.Process

	ctx    context.Context // ends, with the cause, once the link is of no more use
	cancel context.CancelCauseFunc
	reaped chan struct{} // closed once the keeper has exited

	mu      sync.Mutex
	jobs    map[uint32]*job // those with a process left
	lastJob uint32
}

// A job is what a link knows of one command and its descendants.
type job struct {
	id      uint32
	started chan error

	// Only the link's listener writes these.
	pid    int
	status syscall.WaitStatus // valid once exited has ended
	reaped bool

	exited, gone         context.Context // these end with the link too
	markExited, markGone context.CancelFunc
}

func startKeeper() (*link, error) {
	conn, process, err := keeper.Launch()
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, keeper: process, reaped: make(chan struct{}), jobs: map[uint32]*job{}}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	go l.listen()
	return l, nil
}

func (l *link) start(cmd keeper.Command) (*job, error) {
	j := &job{started: make(chan error, 1)}
	j.exited, j.markExited = context.WithCancel(l.ctx)
	j.gone, j.markGone = context.WithCancel(l.ctx)
	l.mu.Lock()
	l.lastJob++
	j.id = l.lastJob
	l.jobs[j.id] = j
	l.mu.Unlock()

	err := l.conn.Send(keeper.Message{Op: keeper.Start, Job: j.id, Command: cmd})
	if err == nil {
		select {
		case err = <-j.started:
		case <-l.ctx.Done():
			err = context.Cause(l.ctx)
		}
	}
	if err != nil {
		l.forget(j)
		return nil, err
	}
	return j, nil
}

func (l *link) forget(j *job) {
	l.mu.Lock()
	delete(l.jobs, j.id)
	l.mu.Unlock()
	j.markExited()
	j.markGone()
}

// listen applies the keeper's reports until it exits.
func (l *link) listen() {
	defer close(l.reaped)
	for {
		report, err := l.conn.Receive()
		if err != nil {
			break
		}
		l.mu.Lock()
		j := l.jobs[report.Job]
		l.mu.Unlock()
		if j != nil {
			l.apply(j, report)
		}
	}
	l.killGroups()
	l.cancel(errKeeperLost)
	_ = l.conn.Close()
	_, _ = l.keeper.Wait()
}

func (l *link) apply(j *job, report keeper.Message) {
	switch report.Op {
	case keeper.Started:
		j.pid = int(report.Value)
		j.started <- nil
	case keeper.Failed:
		j.started <- syscall.Errno(report.Value)
	case keeper.Exited:
		j.status, j.reaped = syscall.WaitStatus(report.Value), true
		j.markExited()
	default:
		l.forget(j)
	}
}

// killGroups does what can be done safely without a keeper. The id of a leader
// that was reaped may since have gone to a stranger, so its group is left alone.
func (l *link) killGroups() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, j := range l.jobs {
		if !j.reaped {
			keeper.SignalGroup(j.pid, syscall.SIGKILL)
		}
	}
}

// close has the keeper end everything, and waits for it.
func (l *link) close() {
	l.cancel(errClosed)
	_ = l.conn.CloseWrite()
	<-l.reaped
}
