// Package hostfs is the file system of this machine, under a sandbox profile.
//
// Every operation first resolves its path, then asks the profile about the
// result, and then acts on that very path without following any link. A link
// that is swapped in between makes the operation fail; it cannot redirect it.
package hostfs

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Misuse is a request that makes no sense. It counts as fs.ErrInvalid.
type Misuse string

// These refuse a folder, pipe or device in place of a file, and a path that is empty or relative.
const (
	ErrNotRegular Misuse = "it is not a regular file"
	ErrNoPath     Misuse = "an absolute path is needed"
)

func (m Misuse) Error() string { return string(m) }

func (Misuse) Unwrap() error { return fs.ErrInvalid }

// An FS is safe for concurrent use.
type FS struct {
	// Index, if set before the first use, finds the files that run unasked beyond a path's own folders.
	Index sandbox.Index

	journalDir string
	lockWait   time.Duration
	firstUse   sync.Once
	// fault, in tests, is asked before each write to the disk and may fail it.
	fault func() error

	commitMu sync.Mutex

	repairsMu sync.Mutex
	repairs   []string
}

// New returns a file system that keeps the journals of its commits in
// journalDir, which no confined command may be able to write. It does no I/O.
func New(journalDir string) *FS {
	return &FS{journalDir: journalDir, lockWait: machine.LockWait, fault: func() error { return nil }}
}

// pathError names path as the subject of err, in place of any other path.
func pathError(op string, path machine.Path, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: string(path), Err: err}
}
