package sandbox

import (
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// Identify returns the file at path. It does not follow a link.
func Identify(path machine.Path) FileID {
	var stat unix.Stat_t
	if unix.Lstat(string(path), &stat) != nil {
		return FileID{}
	}
	return FileID{Device: uint64(stat.Dev), Inode: stat.Ino, Born: stat.Btim.Nano()}
}
