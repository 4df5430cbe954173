package pty

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	ioctlGetTermios = unix.TCGETS
	ioctlSetTermios = unix.TCSETS
	maxLine         = 4095 // the bytes of one line that a terminal in line mode keeps
)

// executable still works after an upgrade has replaced the program's file.
func executable() (string, error) { return "/proc/self/exe", nil }

// becomeKeeper makes this process the parent of whatever its descendants abandon.
func becomeKeeper() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0)
}

// mark returns the value by which a job's descendants are recognised once they
// have left its session and lost their parents. They carry it as their soft
// limit on file locks: Linux does not enforce that limit, passes it on through
// fork, exec and setsid, and lets us read it. Unlike a variable, it survives
// `env -i` and does not show in a command's environment.
func mark(job uint32) uint64 {
	return 1<<62 | uint64(os.Getpid())<<32 | uint64(job)
}

func forkExec(job uint32, program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil {
		defer func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) }()
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark(job), Max: limit.Max})
	}
	attr.Sys.Pdeathsig = syscall.SIGKILL
	return syscall.ForkExec(program, argv, attr)
}

// owns reports whether a child of the keeper belongs to t.
func (t *tree) owns(child int) bool {
	if session, err := unix.Getsid(child); err == nil && session == t.leader {
		return true
	}
	var limit unix.Rlimit
	return unix.Prlimit(child, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur == mark(t.job)
}

// empty reports whether all of t has died.
func (t *tree) empty(keeperHasChildren bool) bool {
	return !keeperHasChildren || !slices.ContainsFunc(children(os.Getpid()), t.owns)
}

// groups returns the process groups of t.
func (t *tree) groups() []int {
	groups := groupsBelow(slices.DeleteFunc(children(os.Getpid()), func(child int) bool { return !t.owns(child) }))
	if !t.reaped {
		groups = append(groups, t.leader)
	}
	return groups
}

// groups returns the process groups of all descendants, recognised or not.
func (k *keeper) groups() []int {
	groups := groupsBelow(children(os.Getpid()))
	for _, t := range k.trees {
		if !t.reaped {
			groups = append(groups, t.leader)
		}
	}
	return groups
}

// groupsBelow returns the groups of some processes and of their descendants.
func groupsBelow(pids []int) (groups []int) {
	for i := 0; i < len(pids); i++ {
		if group, err := syscall.Getpgid(pids[i]); err == nil {
			groups = append(groups, group)
			pids = append(pids, children(pids[i])...)
		}
	}
	return groups
}

func children(pid int) (pids []int) {
	// The /proc of another PID namespace would name strangers.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		list, _ := os.ReadFile(dir + thread.Name() + "/children")
		for word := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(word); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}
