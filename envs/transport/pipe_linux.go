package transport

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen may fail, as on a socket or past the quota, which costs only speed.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, wideSize) })
	}
}
