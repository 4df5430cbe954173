package tree

import (
	"time"

	"golang.org/x/sys/unix"
)

func birthTime(dir int, name string) (born time.Time, known bool) {
	var stat unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)), err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Nsec != 0
}
