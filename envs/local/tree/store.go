package tree

import (
	"bytes"
	"cmp"
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
)

const (
	storeBudget  = 2 << 30
	storeSlack   = 64 << 20 // how much may be written before the first look for garbage
	compressFrom = 1 << 10
	largeFile    = 1 << 20

	storeName  = "store"
	headerSize = sha256.Size + 4 + 1
)

var (
	errNoRoom  = errors.New("there is no room for a copy")
	errDamaged = errors.New("the copy is damaged")
)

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

// A store keeps copies for as long as something points to them. In its file, each has a
// header: its id, its length and whether it is compressed. So another process can read them too.
type store struct {
	holding *holding
	// holdsHidden means that a file has come to be hidden after it was copied.
	holdsHidden atomic.Bool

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
	file       *os.File // nil if it is in the store of this Index
	offset     int64    // of its header
	length     int32
	compressed bool
}

func (b *blob) room() int64 { return headerSize + int64(b.length) }

func (b *blob) appendHeader(data []byte, id git.ID) []byte {
	data = binary.BigEndian.AppendUint32(append(data, id[:]...), uint32(b.length))
	if b.compressed {
		return append(data, 1)
	}
	return append(data, 0)
}

// readStore returns the copies in the store of any Index. Its file stays open for as long as one is in use.
func readStore(path string) map[git.ID]*blob {
	blobs := map[git.ID]*blob{}
	file, err := os.Open(path)
	var header [headerSize]byte
	for offset := int64(0); err == nil; {
		if _, err = file.ReadAt(header[:], offset); err == nil {
			length := min(binary.BigEndian.Uint32(header[sha256.Size:]), 2*machine.MaxCheckpointFile) // it may be damaged
			b := &blob{file: file, offset: offset, length: int32(length), compressed: header[headerSize-1] != 0}
			blobs[git.ID(header[:sha256.Size])], offset = b, offset+b.room()
		}
	}
	return blobs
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
	b.length = int32(len(data))
	data = append(b.appendHeader(make([]byte, 0, b.room()), id), data...)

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
	b.offset = s.size
	s.size += int64(len(data))
	s.blobs[id] = weak.Make(b)
	return content{id: id, copy: b}, nil
}

// openLocked also lowers the budget to a quarter of what is free on the disk.
func (s *store) openLocked() error {
	file, err := s.holding.create(storeName)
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
	_, err := cmp.Or(c.copy.file, s.file).ReadAt(data, c.copy.offset+headerSize)
	s.mu.Unlock()
	if err == nil && c.copy.compressed {
		data, err = io.ReadAll(flate.NewReader(bytes.NewReader(data)))
	}
	if err == nil && c.copy.file != nil && !c.is(data) { // it may have been through a power cut
		err = errDamaged
	}
	return data, err
}

// tidy gives back the room of unused copies, each time that the store has doubled or filled up.
func (s *store) tidy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size > 2*s.compacted+storeSlack || s.full && time.Since(s.tidied) >= time.Minute {
		s.compactLocked(s.size / 8)
	}
}

// purge removes the copies of hidden files from the disk.
func (s *store) purge() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holdsHidden.Swap(false) {
		s.compactLocked(0)
	}
}

// compactLocked writes the store anew if that frees more than worth.
func (s *store) compactLocked(worth int64) {
	s.tidied = time.Now()
	runtime.GC() // it alone knows which blobs are in use
	maps.DeleteFunc(s.blobs, func(_ git.ID, b weak.Pointer[blob]) bool { return b.Value() == nil })
	var live []*blob
	var needed int64
	for _, pointer := range s.blobs {
		if b := pointer.Value(); b != nil {
			live, needed = append(live, b), needed+b.room()
		}
	}
	if needed < s.size-worth && s.rewriteLocked(live) == nil {
		s.full = false
	}
	s.compacted = s.size
}

func (s *store) rewriteLocked(live []*blob) error {
	file, err := s.holding.create(storeName + ".new")
	if err != nil {
		return err
	}
	for i := 0; i < len(live) && err == nil; i++ {
		_, err = io.Copy(file, io.NewSectionReader(s.file, live[i].offset, live[i].room()))
	}
	if err == nil {
		err = os.Rename(file.Name(), filepath.Join(s.holding.dir, storeName))
	}
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	_ = s.file.Close()
	s.file, s.size = file, 0
	for _, b := range live {
		b.offset = s.size
		s.size += b.room()
	}
	return nil
}

func (s *store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.file.Close() // nil or not
	s.budget = 0
}
