// Package keeper is the process that forks every command and outlives them all.
//
// It is this program started once more, and it takes over in init. Go initialises
// the alphabetically first package whose imports are ready, so by importing next
// to nothing (not even fmt, net or strings) it does that before the program's
// libraries have been paged in, and so takes far less memory.
package keeper

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	// processName avoids the program's own name, so that a kill by that name
	// leaves the keeper to clean up.
	processName     = "sidecar-keeper"
	inheritedSocket = 3

	// grace is how long a process has between SIGTERM and SIGKILL.
	grace = time.Second

	// How often a keeper that adopts no orphans looks for them: after a signal to end, and otherwise.
	quickLook = 20 * time.Millisecond
	slowLook  = 500 * time.Millisecond
)

// Entering here makes any program that imports this package its own keeper.
func init() {
	if len(os.Args) == 1 && os.Args[0] == processName {
		syscall.Exit(run()) // os.Exit lingers for a second under the race detector
	}
}

// A keeper is the parent of every command. One goroutine does all its work, so
// no child is reaped, and no id freed, between finding a child and signalling it.
type keeper struct {
	conn    *Conn
	trees   map[uint32]*tree // by job; those with a process left
	overdue chan *tree       // trees whose grace has run out
	// adopts says that orphans become our children, so that each death brings a SIGCHLD.
	adopts bool
}

func newKeeper(conn *Conn, adopts bool) *keeper {
	return &keeper{conn: conn, trees: map[uint32]*tree{}, overdue: make(chan *tree), adopts: adopts}
}

// A tree is one command and its descendants.
type tree struct {
	job    uint32
	leader int  // its process id, and so also the id of its group and session
	reaped bool // the leader has exited
	// ending is the last signal that was sent to end it.
	ending syscall.Signal
}

func run() (status int) {
	conn, err := newConn(inheritedSocket)
	if err != nil {
		return 1
	}
	becomeKeeper()
	hideInheritedFiles()
	catchSignals()
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)

	newKeeper(conn, adoptsOrphans).keep(deaths)
	return 0
}

// keep serves requests until there are no more, and then ends every descendant.
func (k *keeper) keep(deaths <-chan os.Signal) {
	requests := k.listen()
	for {
		select {
		case request, ok := <-requests:
			if !ok {
				k.endAll(deaths)
				return
			}
			k.serve(request)
		case <-deaths:
			k.reap()
		case <-k.nextLook():
			k.reap()
		case t := <-k.overdue:
			if k.trees[t.job] == t {
				k.end(t, syscall.SIGKILL)
			}
		}
	}
}

// catchSignals keeps us alive. Caught signals, unlike ignored ones, are back at their defaults in a child.
func catchSignals() {
	signal.Notify(unheeded, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
}

var unheeded = make(chan os.Signal, 1)

// nextLook says when to look for deaths that no signal will announce. It is nil if there can be none.
func (k *keeper) nextLook() (due <-chan time.Time) {
	for _, t := range k.trees {
		switch {
		case k.adopts || !t.reaped:
		case t.ending != 0:
			return time.After(quickLook)
		case due == nil:
			due = time.After(slowLook)
		}
	}
	return due
}

// hideInheritedFiles keeps what our own parent left open from reaching a command, and so from crossing a sandbox.
func hideInheritedFiles() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			syscall.CloseOnExec(fd)
		}
	}
}

func (k *keeper) listen() <-chan Message {
	requests := make(chan Message)
	go func() {
		defer close(requests)
		for {
			request, err := k.conn.Receive()
			if err != nil {
				return
			}
			requests <- request
		}
	}()
	return requests
}

func (k *keeper) serve(request Message) {
	t := k.trees[request.Job]
	switch {
	case request.Op == Start:
		k.start(request)
	case t == nil: // it has ended already
	case request.Op == Interrupt:
		if slices.Contains(t.groups(), t.leader) {
			SignalGroup(t.leader, syscall.SIGINT)
		}
	case request.Op == Terminate && t.ending == 0:
		k.end(t, syscall.SIGTERM)
		time.AfterFunc(grace, func() { k.overdue <- t })
	}
}

func (k *keeper) start(request Message) {
	cmd := request.Command
	attr := &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: cmd.TTY}}
	for _, file := range cmd.Files {
		defer file.Close()
		attr.Files = append(attr.Files, file.Fd())
	}
	if cmd.Shielded {
		signal.Ignore(syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
		defer catchSignals()
	}
	pid, err := forkExec(request.Job, cmd.Program, cmd.Argv, attr)
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		k.report(Failed, request.Job, uint32(errno))
		return
	}
	k.trees[request.Job] = &tree{job: request.Job, leader: pid}
	k.report(Started, request.Job, uint32(pid))
}

func (k *keeper) end(t *tree, sig syscall.Signal) {
	t.ending = sig
	signalGroups(t.groups(), sig)
}

// reap collects the dead, and reports whether any child is left. This is
// also where a tree is seen to be gone.
func (k *keeper) reap() (childrenLeft bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			childrenLeft = !errors.Is(err, syscall.ECHILD)
			break
		}
		for _, t := range k.trees {
			if t.leader == pid && !t.reaped {
				t.reaped = true
				k.report(Exited, t.job, uint32(status))
			}
		}
	}
	empty := emptinessTest(childrenLeft)
	for _, t := range k.trees {
		switch {
		case t.reaped && empty(t):
			delete(k.trees, t.job)
			k.report(Gone, t.job, 0)
		case t.ending == syscall.SIGKILL: // one may have left its group just in time
			k.end(t, syscall.SIGKILL)
		}
	}
	return childrenLeft
}

// endAll ends every descendant. It gives up on those that outlast SIGKILL,
// such as another user's.
func (k *keeper) endAll(deaths <-chan os.Signal) {
	groups := k.groups()
	for _, t := range k.trees {
		if t.ending != 0 { // a second SIGTERM makes many programs give up their clean-up
			told := t.groups()
			groups = slices.DeleteFunc(groups, func(group int) bool { return slices.Contains(told, group) })
		} else {
			t.ending = syscall.SIGTERM
		}
	}
	signalGroups(groups, syscall.SIGTERM)

	overdue, hopeless := time.After(grace), time.After(2*grace)
	for killing := false; k.reap() || len(k.trees) > 0; {
		if killing {
			signalGroups(k.groups(), syscall.SIGKILL)
		}
		select {
		case <-deaths:
		case <-k.nextLook():
		case <-overdue:
			killing = true
		case <-hopeless:
			signalGroups(k.groups(), syscall.SIGKILL) // in case we were suspended, and both came at once
			return
		}
	}
}

// report tells the launching program. If it has died, the listener finds that out.
func (k *keeper) report(op Op, job, value uint32) {
	_ = k.conn.Send(Message{Op: op, Job: job, Value: value})
}

// signalGroups signals whole groups, which a fork cannot outrun. A group never
// spans sessions and each command starts one, so these hold no stranger.
func signalGroups(groups []int, sig syscall.Signal) {
	slices.Sort(groups)
	for _, group := range slices.Compact(groups) {
		SignalGroup(group, sig)
		SignalGroup(group, syscall.SIGCONT) // a stopped process handles no signal
	}
}

// SignalGroup signals a process group.
func SignalGroup(group int, sig syscall.Signal) {
	if group > 1 { // to kill(2), 0 means our own group and -1 everyone
		_ = syscall.Kill(-group, sig)
	}
}
