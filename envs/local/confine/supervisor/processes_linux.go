package supervisor

import (
	"encoding/binary"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// ProcFolder shows the arguments of the user's programs. Landlock must grant nothing
// in it, and we open for a command what it may see.
const ProcFolder machine.Path = "/proc"

// setsid notes a session of the command's. Nothing can join a session from outside,
// so sessions tell its processes from the user's, even once their parents have gone.
func (c *call) setsid() error {
	process := c.status().process()
	c.sessions.Store(process, true)
	// The first call, from Attach, also shows which terminal the command was given.
	if session, _ := unix.Getsid(process); session == process {
		if path, err := c.terminal(); err == nil {
			_ = c.terminals.add(path) // without it, only /dev/tty opens
		}
	}
	return errContinue
}

// restartAfterChildren adds SA_RESTART to a handler of SIGCHLD that is about to be set.
// A signal can interrupt a call that we have yet to receive, which programs do not
// expect of mkdir or kill. Without this, `kill $a $b` in dash fails when a exits.
func (c *call) restartAfterChildren() error {
	const ignore, restart = 1, 0x10000000         // SIG_IGN and SA_RESTART
	action, err := c.bytes(c.rawArguments[1], 16) // the handler and the flags
	if err != nil {
		return errContinue
	}
	handler, flags := binary.NativeEndian.Uint64(action), binary.NativeEndian.Uint64(action[8:])
	if handler <= ignore || flags&restart != 0 {
		return errContinue
	}
	if memory, err := c.openProc("mem", unix.O_WRONLY); err == nil {
		_, _ = unix.Pwrite(memory, binary.NativeEndian.AppendUint64(nil, flags|restart), int64(c.rawArguments[1]+8))
	}
	return errContinue
}

var ownFilters = sync.OnceValue(func() uint64 { return statusOf(os.Getpid()).field("Seccomp_filters", 10) })

// owns reports whether a process or thread belongs to the command.
func (c *call) owns(pid int) bool {
	if pid <= 0 {
		return false
	}
	session, err := unix.Getsid(pid)
	if err != nil {
		return false
	}
	if callers, err := unix.Getsid(int(c.thread)); err == nil && callers == session {
		return true
	}
	// A session may have ended, and its number gone to one of the user's, who has no filter.
	_, noted := c.sessions.Load(session)
	return noted && statusOf(pid).field("Seccomp_filters", 10) > ownFilters()
}

// onProcess handles a call whose argument n names a process or, if negative, a group.
// That is in a register, which the caller cannot change, so the call can continue.
func onProcess(n int) handler {
	return func(c *call) error { return c.reach(c.argument(n)) }
}

// onPriority handles a call whose first argument says what the second names. The
// value for a process is followed by that for a group, and that for all of a user's.
func onPriority(process int) handler {
	return func(c *call) error {
		switch target := c.argument(1); {
		case target < 0:
			return unix.ESRCH
		case c.argument(0) == process:
			return c.reach(target)
		case c.argument(0) == process+1:
			return c.reach(-target)
		default:
			return unix.EPERM
		}
	}
}

// reach lets a call continue if its target, given as to kill, is the command's.
func (c *call) reach(target int) error {
	switch {
	case target == 0: // the caller's own group
		return errContinue
	case target == -1: // everything
		return unix.EPERM
	case target < 0:
		target = memberOf(-target)
	}
	if c.owns(target) {
		return errContinue
	}
	if _, err := unix.Getsid(target); err != nil {
		return unix.ESRCH
	}
	return unix.EPERM
}

// memberOf returns a process in a group, or -1. All of a group is in one session.
func memberOf(group int) int {
	isMember := func(pid int) bool {
		found, err := unix.Getpgid(pid)
		return err == nil && found == group
	}
	if isMember(group) {
		return group
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isMember(pid) {
			return pid
		}
	}
	return -1
}
