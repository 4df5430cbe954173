// Package entry is the first program inside bwrap. It undoes what was meant for bwrap
// alone, and then becomes the command. No shell can heed a signal that it was started
// to ignore, and only GNU's env can.
//
// It is this program started once more. It takes over in init, and imports next to
// nothing so that it does that before any library is set up.
package entry

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"unsafe"
)

const (
	// Name is a path because, inside bwrap, a link is what gives a program its name.
	Name = "/dev/agent-sidecar-entry"
	// LinkPrefix and the descriptor at which this program is open make the target of that link.
	LinkPrefix = "/proc/self/fd/"
)

// Descriptors are the numbers of inherited files. Each is empty if there is none.
type Descriptors struct {
	Filter, Channel string // a seccomp program, and the supervisor that it calls
	Ruleset         string // of Landlock, for reading
}

// Arguments returns those with which this program becomes program, with variables added and without the PWD that bwrap sets.
func Arguments(fds Descriptors, variables []string, program string, argv []string) []string {
	return slices.Concat([]string{Name, fds.Filter, fds.Channel, fds.Ruleset}, variables, []string{"--", program}, argv)
}

func init() {
	if os.Args[0] != Name {
		return
	}
	target, _ := os.Readlink(Name)
	if fd, err := strconv.Atoi(target[len(LinkPrefix):]); err == nil {
		syscall.CloseOnExec(fd)
	}
	heedSignals()
	_ = os.Unsetenv("PWD")
	end := slices.Index(os.Args, "--")
	variables, program, argv := os.Args[4:end], os.Args[end+1], os.Args[end+2:]
	if ruleset, err := strconv.Atoi(os.Args[3]); err == nil {
		if err := restrictReads(ruleset); err != nil {
			fail("enter Landlock", err)
		}
	}
	if filter, err := strconv.Atoi(os.Args[1]); err == nil {
		channel, _ := strconv.Atoi(os.Args[2])
		if err := attach(filter, channel); err != nil {
			fail("start the supervision", err)
		}
	}
	fail("run "+program, syscall.Exec(program, argv, append(os.Environ(), variables...)))
}

func fail(action string, err error) {
	_, _ = os.Stderr.WriteString("agent-sidecar sandbox: " + action + ": " + err.Error() + "\n")
	syscall.Exit(126)
}

// heedSignals goes to the kernel itself, as package os/signal would start two threads.
func heedSignals() {
	const maskSize = 8
	var defaultAction [4]uint64 // a struct sigaction
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0, maskSize, 0, 0)
	}
}
