package guard

import (
	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
)

func openExactly(dir machine.Path) (int, error) {
	return unix.Open(string(dir), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
}

func identify(path machine.Path) ledger.ID {
	var stat unix.Stat_t
	if unix.Lstat(string(path), &stat) != nil {
		return ledger.ID{}
	}
	return ledger.ID{Device: uint64(stat.Dev), Inode: stat.Ino, Born: stat.Btim.Nano()}
}

func changeMode(dir int, mode uint32) error { return unix.Fchmodat(dir, ".", mode, 0) }
