package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"agent-sidecar/internal/unixsocket"
)

// ErrSocketInUse means that a server answers on the socket already.
var ErrSocketInUse = errors.New("another server is listening there")

// DialUnix connects to a Unix socket, however long its path.
func DialUnix(path string) (*net.UnixConn, error) {
	return unixsocket.Dial(path)
}

// ListenUnix listens on a socket that only its owner can use. It replaces the
// file that a dead server left, and never a live socket or anything else.
func ListenUnix(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// Two servers that start together must not both find the socket dead.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		defer dir.Close()
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // NFS cannot lock a folder
	}
	if err := removeIfStale(path); err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", path, err)
	}

	umask := syscall.Umask(0o077) // a chmod afterwards would leave a gap
	listener, err := unixsocket.Listen(path)
	syscall.Umask(umask)
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(path)
	if err == nil {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	return &unixListener{Listener: listener, unlink: sync.OnceFunc(func() {
		if now, err := os.Lstat(path); err == nil && os.SameFile(file, now) {
			_ = os.Remove(path)
		}
	})}, nil
}

// A unixListener removes its socket's file, unless that is another server's by now.
type unixListener struct {
	net.Listener
	unlink func()
}

func (l *unixListener) Close() error {
	l.unlink()
	return l.Listener.Close()
}

func removeIfStale(path string) error {
	file, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case file.Mode().Type() != fs.ModeSocket:
		return errors.New("it exists and is not a socket")
	}
	conn, err := DialUnix(path)
	switch {
	case err == nil:
		_ = conn.Close()
		return ErrSocketInUse
	case errors.Is(err, syscall.ECONNREFUSED):
		return os.Remove(path)
	default:
		return fmt.Errorf("cannot tell whether it is in use: %w", err)
	}
}
