package forward

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"agent-sidecar/internal/nowait"
)

// A socket is a connection whose Read never takes a reset for a clean end. The kernel
// reports a reset only once, so if that is to a write, a read would get io.EOF.
type socket struct {
	conn *net.TCPConn
	file *nowait.File

	writing sync.Mutex // is held during a write
	broken  error      // guarded by writing
}

func newSocket(conn *net.TCPConn) *socket { return &socket{conn: conn, file: nowait.New(conn)} }

func (s *socket) Write(data []byte) (int, error) { return s.write(s.file.Write, data) }

// tryWrite leaves a failure for a Write of the rest to return.
func (s *socket) tryWrite(data []byte) int {
	n, _ := s.write(s.file.TryWrite, data)
	return n
}

func (s *socket) write(call func([]byte) (int, error), data []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	n, err := call(data)
	if err != nil && !errors.Is(err, syscall.EPIPE) { // that follows a clean end, or an error that has been reported
		s.broken = err
	}
	return n, err
}

func (s *socket) Read(buffer []byte) (int, error) {
	n, err := s.file.Read(buffer)
	if !errors.Is(err, io.EOF) || s.isConnected() {
		return n, err
	}
	s.writing.Lock() // no write waits on a connection that is over
	defer s.writing.Unlock()
	return n, cmp.Or(s.broken, err)
}

func (s *socket) isConnected() (connected bool) {
	if raw, err := s.conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := syscall.Getpeername(int(fd))
			connected = err == nil
		})
	}
	return connected
}
