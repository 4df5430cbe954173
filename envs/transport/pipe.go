package transport

import (
	"io"
	"os"
	"sync"
	"syscall"

	"agent-sidecar/internal/nowait"
	"agent-sidecar/internal/unixsocket"
)

const (
	// bulkSize is the size of a read or write that shows bulk data.
	bulkSize = 32 << 10
	// wideSize is the most that Linux lets anybody put in a pipe.
	wideSize = 1 << 20
)

type widePipe struct {
	file  *nowait.File
	widen func()
}

// Widening makes one of a link's pipes grow once it carries bulk data, so that the processes at its
// ends wake less often. It does not do so sooner, since all of a user's pipes share a quota of 64 MiB.
func Widening(pipe *os.File) io.ReadWriteCloser {
	return widePipe{nowait.New(pipe), sync.OnceFunc(func() { widen(pipe) })}
}

func (p widePipe) Read(data []byte) (int, error) {
	n, err := p.file.Read(data)
	if n >= bulkSize {
		p.widen()
	}
	return n, err
}

func (p widePipe) Write(data []byte) (int, error) {
	if len(data) >= bulkSize {
		p.widen()
	}
	return p.file.Write(data)
}

func (p widePipe) Close() error { return p.file.Close() }

func pipeToChild() (ours, theirs *os.File, err error) {
	theirs, ours, err = os.Pipe()
	return ours, theirs, err
}

// socketPair stands in for a pipe to or from a child. It carries bulk data with less work, since the kernel fills a pipe page by page.
func socketPair() (ours, theirs *os.File, _ error) {
	ends, err := unixsocket.Pair()
	if err != nil {
		return nil, nil, err
	}
	for _, end := range ends {
		_ = syscall.SetsockoptInt(end, syscall.SOL_SOCKET, syscall.SO_SNDBUF, wideSize) // a failure costs only speed
	}
	err = syscall.SetNonblock(ends[0], true) // so that Close ends a read or write that waits
	ours, theirs = os.NewFile(uintptr(ends[0]), "ours"), os.NewFile(uintptr(ends[1]), "theirs")
	if err != nil {
		closeAll(ours, theirs)
	}
	return ours, theirs, err
}
