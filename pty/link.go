package pty

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
)

var errKeeperLost = errors.New("the process keeper was killed, so the outcome is unknown")

// A link is a Supervisor's connection to one keeper.
type link struct {
	conn   *net.UnixConn
	keeper *os.Process

	ctx    context.Context // ends, with the cause, once the link is of no more use
	cancel context.CancelCauseFunc
	reaped chan struct{} // closed once the keeper has exited

	sendMu sync.Mutex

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
	program, err := executable()
	if err != nil {
		return nil, err
	}
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	conn, err := unixConn(near)
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	defer null.Close()

	// It shares no stream, variable or process group with us: nobody waits for
	// its output, it holds no secret, and a signal to our group spares it.
	keeper, err := os.StartProcess(program, []string{keeperName}, &os.ProcAttr{
		Dir:   "/",
		Env:   []string{"GOMAXPROCS=1", "GOGC=25"}, // it keeps next to nothing
		Files: []*os.File{null, null, null, keeperSocket: far},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l := &link{conn: conn, keeper: keeper, reaped: make(chan struct{}), jobs: map[uint32]*job{}}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	go l.listen()
	return l, nil
}

func socketPair() (near, far *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "keeper"), os.NewFile(uintptr(fds[1]), "supervisor"), nil
}

func (l *link) start(request message) (*job, error) {
	j := &job{started: make(chan error, 1)}
	j.exited, j.markExited = context.WithCancel(l.ctx)
	j.gone, j.markGone = context.WithCancel(l.ctx)
	l.mu.Lock()
	l.lastJob++
	j.id, request.Job = l.lastJob, l.lastJob
	l.jobs[j.id] = j
	l.mu.Unlock()

	err := l.send(request)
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

func (l *link) send(m message) error {
	l.sendMu.Lock()
	defer l.sendMu.Unlock()
	return m.send(l.conn)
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
	reports := newReceiver(l.conn)
	for {
		report, err := reports.receive()
		if err != nil {
			break
		}
		l.mu.Lock()
		j := l.jobs[report.Job]
		l.mu.Unlock()
		if j != nil {
			l.apply(j, report.header)
		}
	}
	l.killGroups()
	l.cancel(errKeeperLost)
	_ = l.conn.Close()
	_, _ = l.keeper.Wait()
}

func (l *link) apply(j *job, report header) {
	switch report.Op {
	case opStarted:
		j.pid = int(report.Value)
		j.started <- nil
	case opFailed:
		j.started <- syscall.Errno(report.Value)
	case opExited:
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
			signalGroup(j.pid, syscall.SIGKILL)
		}
	}
}

// close has the keeper end everything, and waits for it.
func (l *link) close() {
	l.cancel(errClosed)
	_ = l.conn.CloseWrite()
	<-l.reaped
}
