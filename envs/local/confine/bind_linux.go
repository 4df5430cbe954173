package confine

import (
	"errors"
	"os"
	"strings"
	"syscall"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// bindBelow binds a Unix socket to a name that starts at dir. There is no bindat,
// so it takes a helper, which works in dir and, if the kernel has Landlock, has that keep the socket below it.
func bindBelow(socket, dir int, name string) error {
	const closed = ^uintptr(0)
	pid, err := syscall.ForkExec(selfProgram, []string{helperName, bindMode, name},
		&syscall.ProcAttr{Files: []uintptr{closed, closed, closed, uintptr(socket), uintptr(dir)}})
	if err != nil {
		return err
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	state, err := process.Wait()
	switch {
	case err != nil || state.Success():
		return err
	case state.Exited():
		return unix.Errno(state.ExitCode())
	default:
		return errors.New(state.String())
	}
}

// bindInherited is the helper's half of bindBelow.
func bindInherited(name string) error {
	const socket, dir = 3, 4
	if err := errors.Join(keepSocketsBelow(dir), dropPowers(), unix.Fchdir(dir)); err != nil {
		return err
	}
	unix.Umask(0)                     // the socket has its mode already
	if strings.HasPrefix(name, "@") { // which Go would take for an abstract name
		name = "./" + name
	}
	return unix.Bind(socket, &unix.SockaddrUnix{Name: name})
}

func keepSocketsBelow(dir int) error {
	if _, noLandlock := ll.LandlockGetABIVersion(); noLandlock != nil {
		return nil
	}
	ruleset, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: ll.AccessFSMakeSock}, 0)
	if err != nil {
		return err
	}
	return errors.Join(
		ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: ll.AccessFSMakeSock, ParentFd: dir}, 0),
		enterLandlock(ruleset),
	)
}

func exitWithErrno(err error) {
	errno := unix.Errno(0)
	if err != nil && !errors.As(err, &errno) {
		errno = unix.EPERM
	}
	unix.Exit(int(errno))
}
