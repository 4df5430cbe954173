package machine

import "io/fs"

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
	Link     bool // Path itself is a symbolic link
	Mode     fs.FileMode
	Size     int64  // on disk; more than len(Data) if the read was cut short
	Data     []byte // of a Regular file
	// Err is why this path could not be read. A missing one is no error.
	Err error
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
	SkipHidden bool // do not enter folders whose name starts with a dot
}

// Content is a version of a file. A nil *Content means that there is no file.
type Content struct {
	Data []byte
	Mode fs.FileMode // zero means the mode that the file has, or the default for a new one
}

// A Change replaces what is at Path, provided that it is still Before.
type Change struct {
	Path          Path
	Before, After *Content
}
