package keeper

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const adoptsOrphans = false

func executable() (string, error) { return os.Executable() }

// becomeKeeper does nothing: macOS has no way to adopt orphans. A descendant
// that leaves its session and loses its parent is out of reach there.
func becomeKeeper() {}

func forkExec(_ uint32, program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	return syscall.ForkExec(program, argv, attr)
}

// emptinessTest returns a test of whether all of a tree has died.
func emptinessTest(bool) (empty func(*tree) bool) {
	return func(t *tree) bool { return len(t.groups()) == 0 }
}

// groups returns the process groups of t's session and of its descendants.
func (t *tree) groups() (groups []int) {
	if !t.reaped {
		groups = append(groups, t.leader)
	}
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var members []*unix.KinfoProc
	children := map[int32][]*unix.KinfoProc{}
	for i := range table {
		process := &table[i]
		pid := int(process.Proc.P_pid)
		if pid == t.leader && t.reaped {
			return nil // the id has gone to a stranger, so the session had emptied
		}
		if session, err := unix.Getsid(pid); err == nil && session == t.leader {
			members = append(members, process)
		} else {
			children[process.Eproc.Ppid] = append(children[process.Eproc.Ppid], process)
		}
	}
	for i := 0; i < len(members); i++ {
		groups = append(groups, int(members[i].Eproc.Pgid))
		members = append(members, children[members[i].Proc.P_pid]...)
	}
	return groups
}

// groups returns the process groups of all trees.
func (k *keeper) groups() (groups []int) {
	for _, t := range k.trees {
		groups = append(groups, t.groups()...)
	}
	return groups
}
