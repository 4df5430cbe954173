package nowait

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func read(fd uintptr, data []byte) (int, error) { return move("read", unix.SYS_PREADV2, fd, data) }

func write(fd uintptr, data []byte) (int, error) { return move("write", unix.SYS_PWRITEV2, fd, data) }

// move does not rely on O_NONBLOCK, which any process that shares the file can clear.
func move(name string, call, fd uintptr, data []byte) (int, error) {
	if len(data) == 0 {
		return 0, errors.ErrUnsupported
	}
	const currentOffset = ^uintptr(0)
	vector := unix.Iovec{Base: &data[0]}
	vector.SetLen(len(data))
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&vector)), 1, currentOffset, currentOffset, unix.RWF_NOWAIT) //nolint:gosec // as unix.Preadv2 does
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN:
		return 0, errno
	case unix.EOPNOTSUPP, unix.ENOSYS, unix.EPERM, unix.EINVAL, unix.EINTR: // an older kernel, or a container's filter
		return 0, errors.ErrUnsupported
	default:
		return 0, os.NewSyscallError(name, errno)
	}
}
