package guard

import (
	"strconv"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

func openExactly(dir machine.Path) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(unix.AT_FDCWD, string(dir), &how)
}

// changeMode is for a handle from openExactly. Unlike a lookup of ".", this needs no right to enter the folder.
func changeMode(dir int, mode uint32) error {
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(dir), mode)
}
