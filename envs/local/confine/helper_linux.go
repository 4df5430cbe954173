package confine

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	selfProgram = "/proc/self/exe"
	// helperName is a path because, inside bwrap, a link is what gives a program its name.
	helperName = "/dev/agent-sidecar-sandbox"
	// inheritedHelper is its name where nsenter starts it.
	inheritedHelper = "/proc/self/fd/3"

	networkMode  = "network"  // see sendNetwork
	landlockMode = "landlock" // RULESET_FD FILTER_FD SUPERVISOR_FD PROGRAM ARGV...: confine it first
	bindMode     = "bind"     // NAME: see bindBelow
	socketsMode  = "sockets"  // FAMILY: see sendSockets
	openMode     = "open"     // FLAGS: see sendReopened

	// helperChannel is the descriptor on which a helper sends files back.
	helperChannel = 4
)

// Helpers start here, so that any binary that links this package can be one.
// An init function also runs on the main thread, which is the one to confine.
func init() {
	if os.Args[0] == helperName || os.Args[0] == inheritedHelper && len(os.Args) == 3 && os.Args[1] == openMode {
		if err := helper(os.Args[1], os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, "agent-sidecar sandbox:", err)
			unix.Exit(126)
		}
		unix.Exit(0)
	}
}

func helper(mode string, args []string) error {
	switch mode {
	case networkMode:
		return sendNetwork()
	case socketsMode:
		return sendSockets(args[0])
	case openMode:
		return sendReopened(args[0])
	case landlockMode:
		if err := restrictSelf(adopt(args[0]), adopt(args[1]), adopt(args[2])); err != nil {
			return err
		}
		args = args[3:]
	case bindMode:
		exitWithErrno(bindInherited(args[0]))
	default:
		return fmt.Errorf("unknown mode %q", mode)
	}
	return fmt.Errorf("run %s: %w", args[0], unix.Exec(args[0], args[1:], os.Environ()))
}

// adopt returns an inherited descriptor, which the program will not inherit in turn.
func adopt(number string) int {
	fd, err := strconv.Atoi(number)
	if err != nil {
		return -1
	}
	unix.CloseOnExec(fd)
	return fd
}

// linkHelper returns the bwrap options that make helperName run the program open at fd.
func linkHelper(fd string) []string { return []string{"--symlink", "/proc/self/fd/" + fd, helperName} }
