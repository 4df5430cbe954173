// Package unixsocket reaches Unix sockets whose paths may be too long for an address.
package unixsocket

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Dial connects to the socket at path.
func Dial(path string) (*net.UnixConn, error) {
	address, release, err := addressOf(path)
	if err != nil {
		return nil, err
	}
	defer release()
	return net.DialUnix("unix", nil, address)
}

// Listen makes a socket at path. The caller removes its file.
func Listen(path string) (*net.UnixListener, error) {
	address, release, err := addressOf(path)
	if err != nil {
		return nil, err
	}
	defer release()
	listener, err := net.ListenUnix("unix", address)
	if err == nil {
		listener.SetUnlinkOnClose(false)
	}
	return listener, err
}

// addressOf names path in a way that fits a socket address, until release is called.
func addressOf(path string) (address *net.UnixAddr, release func(), err error) {
	const limit = len(syscall.RawSockaddrUnix{}.Path) - 1
	if len(path) <= limit {
		return &net.UnixAddr{Net: "unix", Name: path}, func() {}, nil
	}
	if runtime.GOOS == "linux" {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return nil, nil, err
		}
		if name := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)); len(name) <= limit {
			return &net.UnixAddr{Net: "unix", Name: name}, func() { _ = dir.Close() }, nil
		}
		_ = dir.Close()
	}
	return nil, nil, fmt.Errorf("the socket path %s is longer than the limit of %d bytes", path, limit)
}
