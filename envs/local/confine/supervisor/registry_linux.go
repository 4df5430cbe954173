package supervisor

import (
	"encoding/binary"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/sandbox"
)

// A registry says which servers are confined commands', and where redirects lead. It is a sparse
// file in memory, so that all processes that hold it supervise one localhost.
//
// It has a redirect for each port, and then a mark for each socket's cookie. The kernel never
// uses a cookie again, so what a killed process has left behind means nothing.
type registry struct{ file func() (*os.File, error) }

// A redirect counts for as long as the socket with Cookie listens on port To.
type redirect struct {
	To     uint16
	Cookie uint64
}

const (
	redirectSize = 2 + 8
	serversStart = redirectSize << 16
)

var marks = map[sandbox.Reach]byte{sandbox.Offline: 1, sandbox.Proxied: 2, sandbox.Open: 3}

func newRegistry() registry {
	return registry{sync.OnceValues(func() (*os.File, error) {
		fd, err := unix.MemfdCreate("localhost", unix.MFD_CLOEXEC)
		return os.NewFile(uintptr(fd), "localhost"), err
	})}
}

func (r registry) write(offset uint64, value any) error {
	file, err := r.file()
	if err != nil {
		return err
	}
	return binary.Write(io.NewOffsetWriter(file, int64(offset)), binary.NativeEndian, value)
}

// read leaves value alone if nothing has been written there.
func (r registry) read(offset uint64, value any) {
	if file, err := r.file(); err == nil {
		_ = binary.Read(io.NewSectionReader(file, int64(offset), redirectSize), binary.NativeEndian, value)
	}
}

func (r registry) addServer(cookie uint64, network sandbox.Reach) error {
	return r.write(serversStart+cookie, marks[network])
}

// markOf returns that of the network of the command whose socket has the cookie, or 0 if none has.
func (r registry) markOf(cookie uint64) (mark byte) {
	r.read(serversStart+cookie, &mark)
	return mark
}

func (r registry) setRedirect(port uint16, to redirect) error {
	return r.write(uint64(port)*redirectSize, to)
}

func (r registry) redirectOf(port uint16) (found redirect) {
	r.read(uint64(port)*redirectSize, &found)
	return found
}
