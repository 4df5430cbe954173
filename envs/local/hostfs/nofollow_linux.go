package hostfs

import (
	"errors"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

const dirFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

func openDir(path machine.Path) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, string(path), &unix.OpenHow{Flags: dirFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // before Linux 5.6, or under an old seccomp filter
		return openDirStepwise(path)
	}
	return fd, err
}

func openDirStepwise(path machine.Path) (int, error) {
	if path == "/" {
		return unix.Open("/", dirFlags, 0)
	}
	parent, err := openDirStepwise(path.Dir())
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent) //nolint:errcheck // nothing was written through it
	return unix.Openat(parent, path.Base(), dirFlags, 0)
}

func renameatExclusive(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}
