// Package ledger records which files confined commands have changed. A supervisor makes
// every such change for its command, so a file that is not recorded is somebody else's work.
//
// Files are recorded by identity, since a command can write through a descriptor whatever
// the file is called by then. It can also pass that to another command, so the commands that
// overlap in time share one record, which ends with the last of them.
package ledger

import (
	"sync"
	"time"

	"agent-sidecar/internal/sandbox"
)

// maxFiles bounds a record. A full one suspects its commands of everything.
const maxFiles = 500_000

// An entry is what commands have done to one file.
type entry struct {
	author  *Author // the last one
	creator *Author // nil if no command has created it
	moved   int64   // when it was last renamed, in Unix nanoseconds
	linked  bool    // all its other names are commands' work
}

type record struct {
	began   time.Time
	authors int
	files   map[sandbox.FileID]entry
	full    bool
}

var (
	// changing is read-locked from the start of a change until it has been recorded.
	changing sync.RWMutex
	// mu guards current and the fields of every record.
	mu      sync.Mutex
	current *record
)

// An Author is one command. Its methods that record do nothing on nil.
type Author struct {
	record *record
	closed sync.Once
}

// Join returns the Author for a command that is about to start. It needs a Close.
func Join() *Author {
	mu.Lock()
	defer mu.Unlock()
	if current == nil {
		current = &record{began: time.Now(), files: map[sandbox.FileID]entry{}}
	}
	current.authors++
	return &Author{record: current}
}

// Close says that the command has ended. The Author still answers questions.
func (a *Author) Close() {
	if a == nil {
		return
	}
	a.closed.Do(func() {
		mu.Lock()
		defer mu.Unlock()
		if a.record.authors--; a.record.authors == 0 {
			current = nil
		}
	})
}

// Change calls f, which makes a change and records it. No [Freeze] sees the one without the other.
func Change(f func() error) error {
	changing.RLock()
	defer changing.RUnlock()
	return f()
}

// Freeze calls f while no command creates, opens for writing, moves or removes a file.
func Freeze(f func()) {
	changing.Lock()
	defer changing.Unlock()
	f()
}

// Touch records that the command has made or changed a file, or can now write to it.
func (a *Author) Touch(id sandbox.FileID) { a.update(id, func(*entry) {}) }

// Create records a new folder, link or special file.
func (a *Author) Create(id sandbox.FileID) { a.update(id, func(e *entry) { e.creator = a }) }

// Move records a rename, which also gives new paths to all that a folder holds.
func (a *Author) Move(id sandbox.FileID) {
	a.update(id, func(e *entry) { e.moved = time.Now().UnixNano() })
}

// Link records a further name for a file that had none outside the sandbox.
func (a *Author) Link(id sandbox.FileID) { a.update(id, func(e *entry) { e.linked = true }) }

func (a *Author) update(id sandbox.FileID, change func(*entry)) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	e, known := a.record.files[id]
	if id == (sandbox.FileID{}) || !known && len(a.record.files) >= maxFiles {
		a.record.full = true
		return
	}
	e.author = a
	change(&e)
	a.record.files[id] = e
}

// Forget drops a file that has lost its last name.
func (a *Author) Forget(id sandbox.FileID) {
	if a != nil {
		mu.Lock()
		defer mu.Unlock()
		delete(a.record.files, id)
	}
}

// Since returns when the record began.
func (a *Author) Since() time.Time { return a.record.began }

// IsLinked reports whether [Author.Link] has recorded the file.
func (a *Author) IsLinked(id sandbox.FileID) bool {
	mu.Lock()
	defer mu.Unlock()
	return a.record.files[id].linked
}

// IsCreated reports whether [Author.Create] has recorded the file for this very command.
func (a *Author) IsCreated(id sandbox.FileID) bool {
	mu.Lock()
	defer mu.Unlock()
	return a != nil && a.record.files[id].creator == a
}

// Blame reports whether a command in a's record may have changed a file, or have brought it
// to its place by moving one of the folders above it. by is that command, if it is known.
func (a *Author) Blame(file sandbox.FileID, above []sandbox.FileID) (by *Author, blamed bool) {
	mu.Lock()
	defer mu.Unlock()
	if e, ok := a.record.files[file]; ok {
		return e.author, true
	}
	for _, dir := range above {
		if e := a.record.files[dir]; e.moved > file.Born {
			return e.author, true
		}
	}
	return nil, a.record.full
}
