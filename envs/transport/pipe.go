package transport

import (
	"io"
	"os"
	"sync"
)

const (
	// bulkSize is the size of a read or write that shows bulk data.
	bulkSize = 32 << 10
	// wideSize is the most that Linux lets anybody put in a pipe.
	wideSize = 1 << 20
)

type widePipe struct {
	file  *os.File
	widen func()
}

// Widening makes one of a link's pipes grow once it carries bulk data, so that the processes at its
// ends wake less often. It does not do so sooner, since all of a user's pipes share a quota of 64 MiB.
func Widening(pipe *os.File) io.ReadWriteCloser {
	return widePipe{pipe, sync.OnceFunc(func() { widen(pipe) })}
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
