package rollout

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

const (
	// maxRecord bounds the memory that a line can take. A longer one counts as damaged.
	maxRecord = 256 << 20
	// window is how much of a log a scan holds at once.
	window = 128 << 10
)

// A reader reads a log as it was when opened. It needs no lock.
type reader struct {
	file   *os.File
	size   int64
	format int // 0 if the header is damaged
	// cut, if set, is a rewind to read the log as if it had happened.
	cut     *Cut
	options json.Options
	buffer  []byte

	loaded  int64 // bytes decoded, blobs too
	damaged int   // lines that would not decode
	err     error // of the file; it ends every scan
}

// A line is where a record lies, and what it is about.
type line struct {
	start, end int64
	kind       Type
	turnID     string
}

func (s Store) read(id string) (*reader, error) {
	dir, err := s.Dir(id)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(dir, logFile))
	if err != nil {
		return nil, missing(id, err)
	}
	r := &reader{file: file}
	r.options = loadingBlobs(dir, &r.loaded)
	if r.size, err = file.Seek(0, io.SeekEnd); err == nil {
		err = r.checkFormat(id)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func missing(id string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return thread.Errorf(thread.NotFound, "there is no stored thread %q", id)
	}
	return err
}

func (r *reader) close() { _ = r.file.Close() }

// checkFormat lets a damaged header pass: it costs only itself.
func (r *reader) checkFormat(id string) error {
	var first struct {
		Thread struct {
			Format int `json:"format"`
		} `json:"thread"`
	}
	text, _ := bufio.NewReader(io.NewSectionReader(r.file, 0, window)).ReadBytes('\n')
	if json.Unmarshal(text, &first) == nil {
		r.format = first.Thread.Format
	}
	if r.format > latestFormat {
		return fmt.Errorf("thread %s is stored in format %d, which needs a newer agent-sidecar", id, first.Thread.Format)
	}
	return nil
}

// backward yields the lines from the last to the first, in constant memory.
func (r *reader) backward() iter.Seq[line] {
	return func(yield func(line) bool) {
		buffer := make([]byte, window+headSize)
		end := r.size // of the line whose start is sought
		for high := r.size; high > 0; {
			low := max(0, high-window)
			chunk := buffer[:min(high+headSize, r.size)-low]
			if !r.readAt(chunk, low) {
				return
			}
			for at := int(high - low); at >= 0; {
				if at = bytes.LastIndexByte(chunk[:at], '\n'); at < 0 && low > 0 {
					break
				}
				l := line{start: low + int64(at) + 1, end: end}
				if r.identify(&l, chunk[at+1:]) && !yield(l) {
					return
				}
				end = l.start - 1
			}
			high = low
		}
	}
}

// forward yields the lines from the first to the last, in constant memory.
func (r *reader) forward() iter.Seq[line] {
	return func(yield func(line) bool) {
		in := bufio.NewReaderSize(io.NewSectionReader(r.file, 0, r.size), window)
		head := make([]byte, 0, headSize)
		for start := int64(0); start < r.size; {
			piece, err := in.ReadSlice('\n')
			head = append(head[:0], piece[:min(len(piece), headSize)]...)
			next := start + int64(len(piece))
			for errors.Is(err, bufio.ErrBufferFull) {
				piece, err = in.ReadSlice('\n')
				next += int64(len(piece))
			}
			l := line{start: start, end: next}
			switch {
			case err == nil:
				l.end--
			case !errors.Is(err, io.EOF) || next < r.size:
				r.err = err
				return
			}
			if r.identify(&l, head) && !yield(l) {
				return
			}
			start = next
		}
	}
}

// identify fills in what a line is about, and reports whether it is a record.
func (r *reader) identify(l *line, head []byte) (ok bool) {
	head = head[:min(int64(len(head)), l.end-l.start, headSize)]
	if l.kind, l.turnID, ok = glance(head); ok {
		return true
	}
	if len(head) < headSize && len(bytes.TrimSpace(head)) == 0 {
		return false
	}
	record := r.decode(*l)
	if record != nil {
		l.kind, l.turnID = record.Type, record.TurnID
	}
	return record != nil
}

// decode returns nil for a damaged line.
func (r *reader) decode(l line) *Record {
	size := l.end - l.start
	if size > maxRecord {
		r.damaged++
		return nil
	}
	r.buffer = slices.Grow(r.buffer[:0], int(size))[:size]
	if !r.readAt(r.buffer, l.start) {
		return nil
	}
	r.loaded += size
	var record Record
	err := json.Unmarshal(bytes.TrimPrefix(r.buffer, []byte("\uFEFF")), &record, r.options)
	if err != nil || !record.whole() || slices.Contains(record.Entries, (*model.Entry)(nil)) {
		r.damaged++
		return nil
	}
	return &record
}

func (r *reader) readAt(p []byte, offset int64) bool {
	if r.err == nil {
		_, r.err = r.file.ReadAt(p, offset)
	}
	return r.err == nil
}
