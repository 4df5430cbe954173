package replica

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/durable"
)

// A descriptor is an open regular file. It spares the system calls that os.File spends on polling.
type descriptor int

func create(dir int, name string, mode uint32) (descriptor, error) {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
	return descriptor(fd), err
}

func (d descriptor) Read(buffer []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(d), buffer); {
		case errors.Is(err, unix.EINTR):
		case err == nil && n == 0:
			return 0, io.EOF
		default:
			return max(n, 0), err
		}
	}
}

func (d descriptor) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		n, err := unix.Write(int(d), data[written:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

// finish closes a file that was written.
func (d descriptor) finish(flush bool) error {
	if !flush {
		return d.Close()
	}
	file := os.NewFile(uintptr(d), "the new file")
	return cmp.Or(durable.Sync(file), file.Close())
}
