// Package shield keeps a command's signals from the bwrap that runs it.
//
// Those signals go to the whole process group. If bwrap died of them, the
// command's handlers would be cut short. So this program runs twice more: outside
// the sandbox to ignore them, and inside to heed them again. It takes over in init,
// and imports next to nothing so that it does that before any library is set up.
package shield

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"unsafe"
)

// The names under which this program takes over.
const (
	outerName = "agent-sidecar-shield"
	// InnerName is a path because, inside bwrap, a link is what gives a program its name.
	InnerName = "/dev/agent-sidecar-start"
)

// What a signal does, as sigaction(2) has it.
const (
	heeded  = 0
	ignored = 1
)

// Outer returns the arguments with which this program ignores the signals, and then becomes program.
func Outer(program string, argv []string) []string {
	return slices.Concat([]string{outerName, program}, argv)
}

// Inner returns the arguments with which this program heeds the signals again, and
// then becomes program. It also adds variables, and removes the PWD that bwrap sets.
func Inner(variables []string, program string, argv []string) []string {
	return slices.Concat([]string{InnerName}, variables, []string{"--", program}, argv)
}

func init() {
	switch args := os.Args[1:]; os.Args[0] {
	case outerName:
		become(ignored, args[0], args[1:], os.Environ())
	case InnerName:
		closeOwnFile()
		_ = os.Unsetenv("PWD")
		end := slices.Index(args, "--")
		become(heeded, args[end+1], args[end+2:], append(os.Environ(), args[:end]...))
	}
}

// closeOwnFile keeps the descriptor that InnerName leads to from the command.
func closeOwnFile() {
	target, _ := os.Readlink(InnerName)
	if fd, err := strconv.Atoi(target[len("/proc/self/fd/"):]); err == nil {
		syscall.CloseOnExec(fd)
	}
}

func become(handler uintptr, program string, argv, env []string) {
	// Package os/signal would start two threads for this.
	action := struct {
		handler uintptr
		_       [3]uint64
	}{handler: handler}
	const maskSize = 8
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	}
	err := syscall.Exec(program, argv, env)
	_, _ = os.Stderr.WriteString("agent-sidecar sandbox: run " + program + ": " + err.Error() + "\n")
	syscall.Exit(126)
}
