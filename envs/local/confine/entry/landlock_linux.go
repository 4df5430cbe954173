package entry

import (
	"os"
	"syscall"
	"unsafe"
)

// restrictReads applies a Landlock ruleset to the calling thread. It first
// adds /dev and /proc, because the sandbox's own did not exist when it was made.
func restrictReads(ruleset int) error {
	const sysAddRule, sysRestrictSelf, pathBeneath, executeAndRead = 445, 446, 1, 1<<0 | 1<<2
	syscall.CloseOnExec(ruleset)
	for _, dir := range []string{"/dev", "/proc"} {
		fd, err := syscall.Open(dir, syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("open", err)
		}
		rule := struct { // struct landlock_path_beneath_attr
			rights uint64
			dir    int32
		}{executeAndRead, int32(fd)}
		if _, _, errno := syscall.Syscall6(sysAddRule, uintptr(ruleset), pathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
			return os.NewSyscallError("landlock_add_rule", errno)
		}
	}
	if _, _, errno := syscall.Syscall(sysRestrictSelf, uintptr(ruleset), 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}
