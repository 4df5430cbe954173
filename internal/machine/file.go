package machine

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// MaxFileSize is the largest file that can be read whole or edited.
const MaxFileSize = 64 << 20

// Errors of file operations, the same on every machine.
var (
	// ErrConflict means that a file was not what a Change expected. Nothing was changed.
	ErrConflict = errors.New("it has changed since it was read")
	// ErrUncertain means that a commit may have been made in part or in whole.
	// After any other error, nothing was changed.
	ErrUncertain = errors.New("some files may have changed")
	// ErrTooLarge means that a file is past MaxFileSize.
	ErrTooLarge = errors.New("it is larger than the limit of 64 MiB")
)

// Kind says what a path leads to, after following links.
type Kind string

// A dangling link is Missing, with File.Link set.
const (
	Missing   Kind = "missing"
	Regular   Kind = "file"
	Directory Kind = "directory"
	Special   Kind = "special"
)

// A File is what one read found at a path.
type File struct {
	Path Path
	// Resolved is Path with every link followed, as far as the path exists.
	Resolved Path
	Kind     Kind
	Link     *Link // set if Path itself is a symbolic link
	Mode     fs.FileMode
	Size     int64  // on disk; more than len(Data) if the read was cut short
	Data     []byte // of a Regular file
	// HardLinked says that a Regular file has other names too.
	HardLinked bool
	// Fresh marks a .git that a confined command has created, and that commands may therefore write.
	// A read of no bytes also marks the folder of such a clone or worktree.
	Fresh bool
	// Guarded marks a file that commands could write if it did not run unasked. Only a read with a limit of zero sets it.
	Guarded bool
	// AliasOf is the name under which the same read found this very file, on a disk that ignores case.
	AliasOf Path
	// Unsaved says that Data is the text in the user's editor, and not on the disk.
	Unsaved bool
	// MissingDirs counts the folders above a Missing path that are missing too.
	MissingDirs int
	// Err is why this path could not be read. A missing one is no error.
	Err error
}

// Content returns what is at a Path that should have no link above it, without
// following a link that is there itself. The file must have been read in full.
func (f File) Content() (*Content, error) {
	switch {
	case f.Link != nil && f.Link.At == f.Path:
		return &Content{Data: []byte(f.Link.Target), Link: true}, nil
	case f.Err != nil:
		return nil, f.Err
	case f.Resolved != f.Path:
		return nil, fmt.Errorf("a folder above it is now a link, so %w", ErrConflict)
	case f.Kind == Missing:
		return nil, nil
	case f.Kind != Regular:
		return nil, errors.New("it is not a regular file")
	case f.Size > int64(len(f.Data)):
		return nil, ErrTooLarge
	}
	return &Content{Data: f.Data, Mode: f.Mode}, nil
}

// A Link is a symbolic link.
type Link struct {
	At     Path   // where the link itself is, with the folders above it resolved
	Target string // as it is written; empty if the machine cannot tell
}

// An Entry is a name in a folder.
type Entry struct {
	Path Path
	Kind Kind
}

// WalkLimits bound a walk.
type WalkLimits struct {
	Depth      int // 1 lists the folder itself and no deeper
	Entries    int
	Folders    int  // how many to enter, with the first; zero means any number
	SkipHidden bool // do not enter folders whose name starts with a dot
	// FollowLinks also lists what links lead to, and enters each linked folder once.
	FollowLinks bool
}

// Content is a version of a file or of a link. A nil *Content means that there is neither.
type Content struct {
	Data []byte // a link's target
	Link bool
	// Mode, in a Change, may be zero for the one that the file has, or the default for a new one.
	Mode fs.FileMode
}

// A Sum identifies a Content, whatever its mode. It is empty for none.
type Sum string

const linkMark = "link-"

// IsLink reports whether s is that of a symbolic link.
func (s Sum) IsLink() bool { return strings.HasPrefix(string(s), linkMark) }

// Sum returns the SHA-256 of c in hexadecimal, marked if c is a link.
func (c *Content) Sum() Sum {
	if c == nil {
		return ""
	}
	digest := sha256.Sum256(c.Data)
	sum := Sum(hex.EncodeToString(digest[:]))
	if c.Link {
		return linkMark + sum
	}
	return sum
}

// A Change replaces what is at Path, provided that it is still Before.
// No link is followed: Path is a File's Resolved or its Link.At.
type Change struct {
	Path   Path
	Before Sum
	After  *Content
	// From is where the file is moved from, so that it keeps its mode and
	// owner. Another Change of the same commit removes or replaces From.
	From Path
	// Prune is how many folders above a removed file go with it, if they are empty.
	Prune int
}
