// Package buffer lays an editor's unsaved text over the disk of its machine.
// A buffer without unsaved changes counts for nothing: the disk may be newer.
package buffer

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.lsp.dev/protocol"

	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// An Edit changes one version of one buffer.
type Edit struct {
	URI     string // as the editor spelled it
	Version int32
	Edits   []protocol.TextEdit
}

// An Editor makes all the edits or, if any version is stale, none.
type Editor func(context.Context, []Edit) (applied bool, err error)

// Options connect a Store to its editor.
type Options struct {
	Editor   Editor
	Encoding protocol.PositionEncodingKind
	// Warn tells the user something.
	Warn func(message string)
	// KeepDir gets the versions of files that a save overwrites, because they could not be merged.
	KeepDir string
}

// A Store follows an editor's buffers. Its methods are safe for concurrent use,
// but those that report the editor's changes must be called in order.
type Store struct {
	options Options

	// editing is held through a commit or a catch-up, so that a save waits for both.
	editing sync.Mutex

	mu      sync.Mutex // guards the rest
	open    map[string]document
	changed chan struct{} // closed and replaced when open changes
	// running holds the agent's commands and tool calls, and lastActive is when it last could have changed a file.
	running    map[string]bool
	lastActive time.Time
}

type document struct {
	uri      string
	path     machine.Path
	resolved machine.Path
	version  int32
	text     string

	modified bool
	// told is set once the editor has said whether it is modified. Until then it
	// is if its text is neither the disk's nor the clean one that it last had.
	told  bool
	clean *string

	*shared
	// reloaded is set after a change of a clean buffer that the disk does not explain. The
	// disk has moved on since the reload, unless word follows that this was a first keystroke.
	reloaded bool
}

// shared is what all versions of a buffer have in common.
type shared struct {
	base   atomic.Pointer[base]
	saving atomic.Int64 // since when, in Unix nanoseconds, or zero
}

// NewStore returns a Store with no buffers.
func NewStore(options Options) *Store {
	return &Store{options: options, open: map[string]document{}, running: map[string]bool{}, changed: make(chan struct{})}
}

// Open starts to follow a buffer, unless it is no file of this machine.
func (s *Store) Open(uri string, version int32, text string) {
	if path, err := machine.ParseURI(uri); err == nil {
		doc := document{uri: uri, path: path, version: version, text: text, shared: &shared{}}
		// A file that is not UTF-8, or has mixed line ends, differs from its buffer byte for byte.
		if doc.reloaded = !doc.adoptDisk(true); !doc.reloaded {
			doc.clean = &text
		}
		s.put(doc.compared())
	}
}

// A Change replaces a range of a buffer or, without one, all of it.
type Change struct {
	Range *protocol.Range `json:"range,omitzero"`
	Text  string          `json:"text"`
}

// Change follows the editor to a new version.
func (s *Store) Change(uri string, version int32, changes []Change) {
	doc, ok := s.get(uri)
	if !ok {
		return
	}
	if doc.reloaded {
		doc.base.Store(&base{data: []byte(doc.text)})
	}
	for _, change := range changes {
		if change.Range == nil {
			doc.text = change.Text
		} else {
			doc.text = splice(doc.text, *change.Range, change.Text, s.options.Encoding)
		}
	}
	if doc.version = version; !doc.told {
		doc = doc.compared()
	}
	doc.reloaded = doc.told && !doc.modified && !doc.adoptDisk(false)
	s.put(doc)
}

// Save notes that a buffer has been written to its file.
func (s *Store) Save(uri string) {
	if doc, ok := s.get(uri); ok {
		if !doc.told { // an editor that says so itself may have been typed in since
			doc.modified, doc.clean = false, new(doc.text)
		}
		doc.reloaded = false
		doc.adoptDisk(!shows(doc.text, doc.base.Load().data))
		doc.saving.Store(0)
		s.put(doc)
	}
}

// SetModified takes the editor's word, from now on, for whether a buffer has unsaved changes.
func (s *Store) SetModified(uri string, modified bool) {
	if doc, ok := s.get(uri); ok {
		doc.modified, doc.told, doc.clean = modified, true, nil
		if modified || doc.adoptDisk(false) {
			doc.reloaded = false
		}
		s.put(doc)
		if modified {
			s.catchUpSoon()
		}
	}
}

// A Buffer is one that is open, as the editor has described it.
type Buffer struct {
	URI, Text string
	Version   int32
	Modified  *bool // nil if the editor has not said
}

// All returns the open buffers.
func (s *Store) All() (buffers []Buffer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, doc := range s.open {
		b := Buffer{URI: doc.uri, Text: doc.text, Version: doc.version}
		if doc.told {
			b.Modified = new(doc.modified)
		}
		buffers = append(buffers, b)
	}
	return buffers
}

// Close forgets a buffer.
func (s *Store) Close(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, uri)
	s.announceLocked()
}

// compared returns doc with what its file says about it.
func (doc document) compared() document {
	doc.resolved, doc.modified = doc.path, doc.clean == nil || *doc.clean != doc.text
	// A file that matches has at most a mark and a CR per line more, and UTF-16 doubles that.
	if file := hostfs.Peek(doc.path, int64(4*len(doc.text)+len(byteOrderMark)+1)); file.Err == nil {
		if doc.resolved = file.Resolved; doc.matches(file) {
			doc.modified, doc.clean = false, new(doc.text)
		}
	}
	return doc
}

func (doc document) matches(disk machine.File) bool {
	return disk.Kind == machine.Regular && bytes.Equal(styleOf(disk.Data, doc.text).onDisk(doc.text), disk.Data) ||
		disk.Kind == machine.Missing && doc.text == ""
}

func (s *Store) get(uri string) (document, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	doc, ok := s.open[uri]
	return doc, ok
}

func (s *Store) put(doc document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[doc.uri] = doc
	s.announceLocked()
}

func (s *Store) announceLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// unsaved returns the modified buffers by their resolved paths.
func (s *Store) unsaved() map[machine.Path][]document {
	s.mu.Lock()
	defer s.mu.Unlock()
	var docs map[machine.Path][]document
	for _, doc := range s.open {
		if doc.modified {
			if docs == nil {
				docs = map[machine.Path][]document{}
			}
			docs[doc.resolved] = append(docs[doc.resolved], doc)
		}
	}
	return docs
}

// only returns the one buffer of a file, which links can make several.
func only(docs []document) (document, error) {
	if len(docs) > 1 {
		return document{}, fmt.Errorf("%s has unsaved changes in %d buffers of the editor; the user must save or close all but one", docs[0].resolved, len(docs))
	}
	return docs[0], nil
}

// awaitNewer waits, until ctx ends, for a version after that of doc.
func (s *Store) awaitNewer(ctx context.Context, doc document) (newer document, ok bool) {
	for {
		s.mu.Lock()
		newer, ok = s.open[doc.uri]
		changed := s.changed
		s.mu.Unlock()
		if !ok || newer.version != doc.version {
			return newer, ok
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return newer, false
		}
	}
}

const byteOrderMark = "\ufeff"

// A style is what an editor hides of a file, and puts back when it saves.
type style struct {
	encoding   patch.Encoding
	mark, crlf bool
}

func styleOf(disk []byte, text string) style {
	disk, encoding := patch.Decode(disk)
	first, _, ended := bytes.Cut(disk, []byte("\n"))
	return style{
		encoding: encoding,
		mark:     bytes.HasPrefix(disk, []byte(byteOrderMark)) && !strings.HasPrefix(text, byteOrderMark),
		crlf:     ended && bytes.HasSuffix(first, []byte("\r")) && strings.Contains(text, "\n") && !strings.Contains(text, "\r\n"),
	}
}

func (s style) onDisk(text string) []byte {
	if s.crlf {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if s.mark {
		text = byteOrderMark + text
	}
	return s.encoding.Encode([]byte(text))
}

func (s style) inBuffer(data []byte) string {
	data, _ = patch.Decode(data)
	text := string(data)
	if s.crlf {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	if s.mark {
		text = strings.TrimPrefix(text, byteOrderMark)
	}
	return text
}
