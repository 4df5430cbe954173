package guard

import (
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

func openExactly(dir machine.Path) (int, error) {
	return unix.Open(string(dir), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}

func changeMode(dir int, mode uint32) error { return unix.Fchmodat(dir, ".", mode, 0) }
