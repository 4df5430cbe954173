package rollout

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/durable"
	"agent-sidecar/internal/thread"
)

const (
	// keptBuffer is the most that a Log holds on to between appends.
	keptBuffer = 256 << 10
	syncDelay  = time.Second
)

// A Log is the one writer of a thread. It is safe for concurrent use.
//
// What cannot be written, as on a full disk, waits in memory and goes out with
// the next call, so the log never has a gap.
type Log struct {
	dir      string
	options  json.Options
	anchored atomic.Bool // its folders have been flushed

	mu        sync.Mutex // guards the rest
	header    Header
	file      *os.File // nil until a new thread's first write
	unwritten bytes.Buffer
	mask      func(string) string
	masking   json.Options // options, with mask for every string
	syncTimer *time.Timer  // set while a Sync is due
	syncErr   error        // of that Sync, until it is reported
	closed    bool
}

// Create returns the log of a new thread. Nothing is stored before the first Append.
func (s Store) Create(header Header) *Log {
	header.Format = max(header.Format, plainFormat)
	dir := filepath.Join(s.root, header.ThreadID)
	l := &Log{dir: dir, options: storing(blobsIn(dir)), header: header}
	l.Mask(func(text string) string { return text })
	return l
}

// Open takes over a stored thread. It fails as thread.Locked while another has it.
func (s Store) Open(id string) (*Log, error) {
	header, err := s.header(id)
	if err != nil {
		return nil, err
	}
	r, err := s.read(id)
	if err != nil {
		return nil, err
	}
	r.close()
	l := s.Create(header)
	if l.file, err = lock(l.dir, 0); err != nil {
		return nil, missing(id, err)
	}
	last := []byte{'\n'}
	if info, err := l.file.Stat(); err == nil && info.Size() > 0 {
		_, _ = l.file.ReadAt(last, info.Size()-1)
	}
	if last[0] != '\n' {
		l.unwritten.WriteByte('\n') // leave the torn record on a line of its own
	}
	return l, nil
}

// Header says what the thread is.
func (l *Log) Header() Header {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.header
}

// Mask passes the text of every later record through mask, to keep secrets out of the log.
func (l *Log) Mask(mask func(string) string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mask = mask
	l.masking = storing(blobsIn(l.dir), json.MarshalToFunc(func(enc *jsontext.Encoder, text string) error {
		return enc.WriteToken(jsontext.String(mask(text)))
	}))
}

func storing(marshalers ...*json.Marshalers) json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.WithMarshalers(json.JoinMarshalers(marshalers...)))
}

// Append writes a record, which then outlasts the process. See also Sync.
func (l *Log) Append(record Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.appendLocked(&record)
}

func (l *Log) appendLocked(record *Record) error {
	if l.closed {
		return fs.ErrClosed
	}
	if !l.begunLocked() {
		if err := l.encodeLocked(&Record{Type: Began, Header: &l.header}); err != nil {
			return err
		}
	}
	if err := l.encodeLocked(record); err != nil {
		return err
	}
	return l.flushLocked()
}

// Begun reports whether anything has been appended, now or in an earlier life.
func (l *Log) Begun() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.begunLocked()
}

func (l *Log) begunLocked() bool { return l.file != nil || l.unwritten.Len() > 0 }

func (l *Log) encodeLocked(record *Record) error {
	record.At = time.Now().UTC().Truncate(time.Millisecond)
	start, options := l.unwritten.Len(), l.masking
	if record.Type == Configured || record.Type == TurnStarted {
		options = l.options // a resumed thread needs the variables that its settings give
	}
	if err := json.MarshalWrite(&l.unwritten, record, options); err != nil {
		l.unwritten.Truncate(start)
		return unsaved(err)
	}
	return l.unwritten.WriteByte('\n')
}

// Flush tries again to write what is waiting. Without an error, nothing is.
func (l *Log) Flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := cmp.Or(l.flushLocked(), l.syncErr)
	l.syncErr = nil
	return err
}

func (l *Log) flushLocked() (err error) {
	if l.unwritten.Len() == 0 {
		return nil
	}
	if l.file == nil {
		err = l.createLocked()
	}
	if err == nil {
		_, err = l.unwritten.WriteTo(l.file)
	}
	if err != nil {
		return unsaved(err)
	}
	if l.unwritten.Cap() > keptBuffer {
		l.unwritten = bytes.Buffer{}
	}
	return nil
}

func (l *Log) createLocked() (err error) {
	if err = os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	if l.file, err = lock(l.dir, os.O_CREATE); err == nil {
		l.indexLocked()
	}
	return err
}

// indexLocked may fail: without an index, a listing rebuilds it from the log.
func (l *Log) indexLocked() {
	if durable.WriteCache(filepath.Join(l.dir, indexFile), l.header.encode()) != nil {
		_ = os.Remove(filepath.Join(l.dir, indexFile))
	}
}

// Sync makes what has been appended outlast a power cut. Appends do not wait for it.
func (l *Log) Sync() error {
	l.mu.Lock()
	err := l.flushLocked()
	file := l.file
	l.mu.Unlock()
	if err != nil || file == nil {
		return err
	}
	return unsaved(l.syncFile(file))
}

// syncFile also flushes, the first time, the folders that lead to a new log.
func (l *Log) syncFile(file *os.File) error {
	err := durable.Sync(file)
	if err == nil && !l.anchored.Load() {
		err = cmp.Or(durable.SyncDir(l.dir), durable.SyncDir(filepath.Dir(l.dir)))
		l.anchored.Store(err == nil)
	}
	return err
}

// SyncSoon has a Sync follow within syncDelay, off the caller's path. Flush reports its error.
func (l *Log) SyncSoon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.syncTimer != nil || l.closed || l.file == nil {
		return
	}
	l.syncTimer = time.AfterFunc(syncDelay, func() {
		l.mu.Lock()
		l.syncTimer = nil
		l.mu.Unlock()
		if err := l.syncFile(l.file); err != nil {
			l.mu.Lock()
			l.syncErr = unsaved(err)
			l.mu.Unlock()
		}
	})
}

// unsaved wraps an error for the user, and leaves nil as it is.
func unsaved(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the thread cannot be saved: %w", err)
}

// maxTitle is in characters.
const maxTitle = 200

// Rename gives the thread a title, of one line.
func (l *Log) Rename(title string) error {
	title = strings.Join(strings.Fields(strings.ToValidUTF8(title, "\uFFFD")), " ")
	if n := len([]rune(title)); n == 0 || n > maxTitle {
		return thread.Errorf(thread.BadRequest, "a title must have from 1 to %d characters", maxTitle)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	title = l.mask(title)
	l.header.Title = title
	if !l.begunLocked() {
		return nil
	}
	l.indexLocked()
	return l.appendLocked(&Record{Type: Renamed, Title: title})
}

// Close frees the thread for another writer. An error means that records are lost.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	err := l.flushLocked()
	l.closed, l.unwritten = true, bytes.Buffer{}
	if l.syncTimer != nil && l.syncTimer.Stop() {
		err = cmp.Or(err, unsaved(l.syncFile(l.file)))
	}
	if l.file != nil {
		unlock(l.file)
	}
	return err
}

// Delete removes the thread, and then closes the Log.
func (l *Log) Delete() error {
	l.mu.Lock()
	l.unwritten.Reset()
	err := os.RemoveAll(l.dir)
	l.mu.Unlock()
	_ = l.Close() // there is nothing left to lose
	return err
}
