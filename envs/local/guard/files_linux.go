package guard

import (
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

func openExactly(dir machine.Path) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(unix.AT_FDCWD, string(dir), &how)
}

func identify(path machine.Path) (id identity) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, string(path), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &stat) != nil {
		return identity{}
	}
	id = identity{device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), inode: stat.Ino}
	if stat.Mask&unix.STATX_BTIME != 0 {
		id.born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	return id
}
