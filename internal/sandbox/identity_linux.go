package sandbox

import (
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// Identify returns the file at path. It does not follow a link.
func Identify(path machine.Path) FileID {
	if path == "" {
		return FileID{}
	}
	return IdentifyAt(unix.AT_FDCWD, string(path))
}

// IdentifyAt is Identify for a name in dir, or for dir itself if the name is empty.
func IdentifyAt(dir int, name string) (id FileID) {
	var stat unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &stat) != nil {
		return FileID{}
	}
	id = FileID{Device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), Inode: stat.Ino}
	if stat.Mask&unix.STATX_BTIME != 0 {
		id.Born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	return id
}
