package ledger

import (
	"time"

	"golang.org/x/sys/unix"
)

// Identify returns the file with this name in dir, or dir itself if the name is empty. It does not follow a link.
func Identify(dir int, name string) (id ID) {
	var stat unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &stat) != nil {
		return ID{}
	}
	id = ID{Device: unix.Mkdev(stat.Dev_major, stat.Dev_minor), Inode: stat.Ino}
	if stat.Mask&unix.STATX_BTIME != 0 {
		id.Born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	return id
}
