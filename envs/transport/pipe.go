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

// A widePipe grows once it carries bulk data, so that the processes at its ends wake less often.
// It does not do so sooner, since all of a user's pipes share a quota of 64 MiB.
type widePipe struct {
	file    *os.File
	widened sync.Once
}

// Pipe returns a file of a link, such as stdin, made ready for bulk data.
func Pipe(file *os.File) io.ReadWriteCloser { return &widePipe{file: file} }

func (p *widePipe) Read(data []byte) (int, error) {
	n, err := p.file.Read(data)
	p.carries(n)
	return n, err
}

func (p *widePipe) Write(data []byte) (int, error) {
	p.carries(len(data))
	return p.file.Write(data)
}

func (p *widePipe) Close() error { return p.file.Close() }

func (p *widePipe) carries(size int) {
	if size >= bulkSize {
		p.widened.Do(func() { widen(p.file) })
	}
}
