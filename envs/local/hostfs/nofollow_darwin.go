package hostfs

import (
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

func openDir(path machine.Path) (int, error) {
	return unix.Open(string(path), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}

func renameatExclusive(fromDir int, from string, toDir int, to string) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, unix.RENAME_EXCL)
}
