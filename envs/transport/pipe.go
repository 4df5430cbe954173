package transport

import (
	"io"
	"os"
)

const (
	// bulkSize is the size of a read that shows bulk data.
	bulkSize = 32 << 10
	// wideSize is the most that Linux lets anybody put in a pipe.
	wideSize = 1 << 20
)

// A widePipe grows once it carries bulk data, so that the processes at its ends wake less often.
// It does not do so sooner, since all of a user's pipes share a quota of 64 MiB.
type widePipe struct {
	file *os.File
	wide bool
}

// Incoming readies the pipe on which a link's data arrives for bulk data. The outgoing one
// stays narrow: what waits ahead of a slow link would hold up every keystroke.
func Incoming(pipe *os.File) io.ReadCloser { return &widePipe{file: pipe} }

func (p *widePipe) Read(data []byte) (int, error) {
	n, err := p.file.Read(data)
	if n >= bulkSize && !p.wide {
		p.wide = true
		widen(p.file)
	}
	return n, err
}

func (p *widePipe) Close() error { return p.file.Close() }
