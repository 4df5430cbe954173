package tree

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"os"
	"runtime"
	"sync"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
)

const (
	storeBudget  = 2 << 30
	storeSlack   = 64 << 20 // how much may be written before the first look for garbage
	compressFrom = 1 << 10
	largeFile    = 1 << 20
)

var errNoRoom = errors.New("there is no room for a copy")

// A content is the bytes of one version of a file, in a pack of git's or in the store.
type content struct {
	id   git.ID // git's, or the SHA-256 of a copy
	pack *git.Pack
	copy *blob
}

func (c content) kept() bool { return c.pack != nil || c.copy != nil }

func (c content) is(data []byte) bool {
	if c.pack != nil {
		return c.id == c.pack.Name(data)
	}
	return c.copy != nil && c.id == sha256.Sum256(data)
}

// A store keeps copies for as long as something points to them. Its file has no name, so
// no command finds it, and it is gone with this process however that ends.
type store struct {
	dir string

	mu        sync.Mutex // guards the rest, and the offset of each blob
	budget    int64
	file      *os.File
	size      int64
	compacted int64 // the size after the last compaction
	tidied    time.Time
	full      bool // a copy has been refused since the last compaction
	blobs     map[git.ID]weak.Pointer[blob]
}

type blob struct {
	offset     int64
	length     int32
	compressed bool
}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed)
	return w
}}

func (s *store) put(data []byte) (content, error) {
	id := git.ID(sha256.Sum256(data))
	s.mu.Lock()
	known := s.blobs[id].Value()
	s.mu.Unlock()
	if known != nil {
		return content{id: id, copy: known}, nil
	}
	b := &blob{compressed: len(data) >= compressFrom}
	if b.compressed {
		var packed bytes.Buffer
		w := compressors.Get().(*flate.Writer)
		w.Reset(&packed)
		_, _ = w.Write(data) // a buffer cannot fail
		_ = w.Close()
		compressors.Put(w)
		data = packed.Bytes()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if known = s.blobs[id].Value(); known != nil {
		return content{id: id, copy: known}, nil
	}
	if s.file == nil && s.budget > 0 {
		if err := s.openLocked(); err != nil {
			return content{}, err
		}
	}
	if s.size+int64(len(data)) >= s.budget {
		s.full = true
		return content{}, errNoRoom
	}
	if _, err := s.file.WriteAt(data, s.size); err != nil {
		return content{}, err
	}
	b.offset, b.length = s.size, int32(len(data))
	s.size += int64(len(data))
	s.blobs[id] = weak.Make(b)
	return content{id: id, copy: b}, nil
}

// openLocked also lowers the budget to a quarter of what is free on the disk.
func (s *store) openLocked() error {
	file, err := s.newFile()
	if err != nil {
		return err
	}
	var disk unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &disk) == nil && disk.Blocks > 0 {
		s.budget = min(s.budget, max(int64(disk.Bavail)*int64(disk.Bsize)/4, largeFile)) //nolint:unconvert // not on macOS
	}
	s.file, s.blobs = file, map[git.ID]weak.Pointer[blob]{}
	return nil
}

func (s *store) newFile() (*os.File, error) {
	if s.dir == "" {
		return nil, errNoRoom
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.dir, "store-")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}

// canSpare reports whether there is room for a file that no command has changed yet.
// Those leave room for changes, and large ones leave room for small ones.
func (s *store) canSpare(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := s.budget / 4 * 3
	if size > largeFile {
		limit = s.budget / 2
	}
	s.full = s.full || s.size >= limit
	return s.size < limit
}

func (s *store) read(c content) ([]byte, error) {
	if c.pack != nil {
		return c.pack.Read(c.id)
	}
	data := make([]byte, c.copy.length)
	s.mu.Lock()
	_, err := s.file.ReadAt(data, c.copy.offset)
	s.mu.Unlock()
	if err != nil || !c.copy.compressed {
		return data, err
	}
	return io.ReadAll(flate.NewReader(bytes.NewReader(data)))
}

// tidy gives back the room of unused copies, each time that the store has doubled or filled up.
func (s *store) tidy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size <= 2*s.compacted+storeSlack && (!s.full || time.Since(s.tidied) < time.Minute) {
		return
	}
	s.tidied = time.Now()
	runtime.GC() // it alone knows which blobs are in use
	maps.DeleteFunc(s.blobs, func(_ git.ID, b weak.Pointer[blob]) bool { return b.Value() == nil })
	var live []*blob
	var needed int64
	for _, pointer := range s.blobs {
		if b := pointer.Value(); b != nil {
			live, needed = append(live, b), needed+int64(b.length)
		}
	}
	if needed < s.size-s.size/8 && s.rewriteLocked(live) == nil {
		s.full = false
	}
	s.compacted = s.size
}

func (s *store) rewriteLocked(live []*blob) error {
	file, err := s.newFile()
	if err != nil {
		return err
	}
	for _, b := range live {
		if _, err := io.Copy(file, io.NewSectionReader(s.file, b.offset, int64(b.length))); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	_ = s.file.Close()
	s.file, s.size = file, 0
	for _, b := range live {
		b.offset = s.size
		s.size += int64(b.length)
	}
	return nil
}

func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.file.Close() // nil or not
	s.budget = 0
}
