// Package nowait moves bulk data through pipes and sockets without telling Go's scheduler of each system call.
//
// The scheduler assumes that a slow call is blocked, and wakes another thread. Copying 256 KiB is slow enough,
// and with few cores those threads take time from ssh. The calls here never block, so it need not know of them.
package nowait

import (
	"errors"
	"io"
	"syscall"
)

// A Source is an *os.File or a network connection.
type Source interface {
	io.ReadWriteCloser
	syscall.Conn
}

// A File behaves like its Source, to which it leaves what the kernel cannot do without waiting.
type File struct {
	Source
	raw syscall.RawConn
}

// New takes an open Source.
func New(source Source) *File {
	raw, _ := source.SyscallConn() // only a nil one fails
	return &File{source, raw}
}

func (f *File) Read(data []byte) (int, error) {
	n, err := whenReady(f.raw.Read, read, data)
	if errors.Is(err, errors.ErrUnsupported) || n == 0 && err == nil { // the end too is for the Source to report
		return f.Source.Read(data)
	}
	return n, err
}

func (f *File) Write(data []byte) (written int, err error) {
	for n := 0; written < len(data) && err == nil; written += n {
		if n, err = whenReady(f.raw.Write, write, data[written:]); errors.Is(err, errors.ErrUnsupported) {
			n, err = f.Source.Write(data[written:])
		}
	}
	return written, err
}

// TryWrite writes what it can without waiting, which may be nothing.
func (f *File) TryWrite(data []byte) (written int, err error) {
	_ = f.raw.Write(func(fd uintptr) bool { // a Write of the rest finds that it is closed
		written, err = write(fd, data)
		return true
	})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, errors.ErrUnsupported) {
		return 0, nil
	}
	return written, err
}

// whenReady repeats a call for as long as it would have to wait.
func whenReady(poll func(func(fd uintptr) bool) error, call func(fd uintptr, data []byte) (int, error), data []byte) (n int, err error) {
	pollErr := poll(func(fd uintptr) bool {
		n, err = call(fd, data)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if pollErr != nil { // it is closed, or a file that blocks
		return 0, errors.ErrUnsupported
	}
	return n, err
}
