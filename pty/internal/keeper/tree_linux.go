package keeper

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"unsafe"
)

// Package syscall lacks these.
const (
	prSetChildSubreaper = 36
	rlimitLocks         = 10
)

const adoptsOrphans = true

// executable still works after an upgrade has replaced the program's file.
func executable() (string, error) { return "/proc/self/exe", nil }

// becomeKeeper makes this process the parent of whatever its descendants abandon.
func becomeKeeper() {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0)
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0)
}

// mark returns the value by which a job's descendants are recognised once they
// have left its session and lost their parents. They carry it as their soft
// limit on file locks: Linux does not enforce that limit, passes it on through
// fork, exec and setsid, and lets us read it. Unlike a variable, it survives
// `env -i` and does not show in a command's environment.
func mark(keeper int, job uint32) uint64 {
	return 1<<62 | uint64(keeper)<<32 | uint64(job)
}

func forkExec(job uint32, program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(rlimitLocks, &limit) == nil {
		defer func() { _ = syscall.Setrlimit(rlimitLocks, &limit) }()
		_ = syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: mark(os.Getpid(), job), Max: limit.Max})
	}
	attr.Sys.Pdeathsig = syscall.SIGKILL
	return syscall.ForkExec(program, argv, attr)
}

// An owner identifies the command that a child process belongs to: by the job
// number in its mark or, without a mark, by its session, whose number may be a reused one.
type owner struct {
	job     uint32
	session int
}

func ownerOf(child int) owner { return ownerUnder(os.Getpid(), child) }

func ownerUnder(keeper, child int) owner {
	var limit syscall.Rlimit
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(child), rlimitLocks, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	if errno == 0 && limit.Cur == mark(keeper, uint32(limit.Cur)) {
		return owner{job: uint32(limit.Cur)}
	}
	session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(child), 0, 0)
	return owner{session: int(session)}
}

func (t *tree) owns(child int) bool {
	found := ownerOf(child)
	return found == owner{job: t.job} || found == owner{session: t.leader}
}

// emptinessTest returns a test of whether all of a tree has died. However many trees
// are tested, it looks at the keeper's children at most once.
func emptinessTest(keeperHasChildren bool) (empty func(*tree) bool) {
	owners := sync.OnceValue(func() map[owner]bool {
		found := map[owner]bool{}
		for _, child := range children(os.Getpid()) {
			found[ownerOf(child)] = true
		}
		return found
	})
	return func(t *tree) bool {
		return !keeperHasChildren || !owners()[owner{job: t.job}] && !owners()[owner{session: t.leader}]
	}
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
		for word := range bytes.FieldsSeq(list) {
			if child, err := strconv.Atoi(string(word)); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}
