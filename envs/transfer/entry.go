// Package transfer copies files between any two machines, over their streams.
//
// A copy has two steps, so that it can be judged before anything is written.
// [Prepare] lists both ends. [Plan.Run] then moves the content of exactly those files,
// laid end to end: neither machine can add a name, and one offset says where to resume.
package transfer

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"agent-sidecar/internal/machine"
)

// MaxEntries is how many files, folders and links one copy may have.
const MaxEntries = 1_000_000

// maxBytes is more than any disk holds, and little enough that no sum or percentage overflows.
const maxBytes = 1 << 55

// ErrTooMany refuses a folder with more than MaxEntries.
var ErrTooMany = fmt.Errorf("it holds more than the limit of %d files and folders", MaxEntries)

// A Name is a relative path, or a link's target. In JSON it is percent-encoded, since it need not be UTF-8.
type Name string

// Top names the very file or folder that is copied.
const Top Name = "."

// Dir returns the folder that holds n.
func (n Name) Dir() Name { return Name(path.Dir(string(n))) }

// Join returns the name of child in the folder n.
func (n Name) Join(child string) Name { return Name(path.Join(string(n), child)) }

// In returns the path of n in a copy whose Top is root.
func (n Name) In(root machine.Path) machine.Path { return root.Resolve(string(n)) }

// Valid reports whether n is clean and stays below Top.
func (n Name) Valid() bool {
	text := string(n)
	return text == path.Clean(text) && !path.IsAbs(text) && !strings.HasPrefix(text+"/", "../") && !strings.Contains(text, "\x00")
}

// MarshalText implements encoding.TextMarshaler.
func (n Name) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(n)}).EscapedPath()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Name) UnmarshalText(text []byte) error {
	name, err := url.PathUnescape(string(text))
	*n = Name(name)
	return err
}

// Kind says what an Entry is. Links are not followed.
type Kind string

// A Special entry is listed, and never copied.
const (
	File    Kind = "file"
	Folder  Kind = "folder"
	Link    Kind = "link"
	Special Kind = "special"
)

// A Stamp changes whenever its file or link does. Only the machine that made it can read it.
type Stamp string

// An Entry is one file, folder or link.
type Entry struct {
	Name   Name        `json:"name"`
	Kind   Kind        `json:"kind"`
	Mode   fs.FileMode `json:"mode,omitzero"` // only the nine permission bits
	Size   int64       `json:"size,omitzero"` // of a File
	Target Name        `json:"target,omitzero"`
	Stamp  Stamp       `json:"stamp,omitzero"`
	// Replaces is the file or link at the destination that this one overwrites. Any other there is a conflict.
	Replaces Stamp `json:"replaces,omitzero"`
}

// Size returns the bytes in all the files.
func Size(entries []Entry) (size int64) {
	for _, entry := range entries {
		size += entry.Size
	}
	return size
}

// Check refuses a list that could write outside its root.
// In a good list Top comes first, and each other entry follows its folder.
func Check(entries []Entry) error {
	if len(entries) == 0 || entries[0].Name != Top {
		return fmt.Errorf("%w: the list of files does not begin with its root", fs.ErrInvalid)
	}
	kinds := make(map[Name]Kind, len(entries))
	room := int64(maxBytes)
	for _, e := range entries {
		switch room -= e.Size; {
		case !e.Name.Valid() || e.Name != Top && kinds[e.Name.Dir()] != Folder:
			return fmt.Errorf("the path %q leaves the folder that is copied", e.Name)
		case e.Kind != File && e.Kind != Folder && e.Name == Top:
			return fmt.Errorf("it is %s", e.Kind.describe())
		case e.Kind != File && e.Kind != Folder && e.Kind != Link:
			return fmt.Errorf("%q in it is %s", e.Name, e.Kind.describe())
		case kinds[e.Name] != "" || e.Size < 0 || room < 0 || e.Size > 0 && e.Kind != File || e.Mode != e.Mode.Perm():
			return fmt.Errorf("%w: %q is listed twice, or with an impossible size or mode", fs.ErrInvalid, e.Name)
		}
		kinds[e.Name] = e.Kind
	}
	return nil
}

// staysInside trusts ".." only in a real folder, because after a link it could lead anywhere.
func staysInside(link Entry, kinds map[Name]Kind) bool {
	at := link.Name.Dir()
	for step := range strings.SplitSeq(string(link.Target), "/") {
		if step == ".." && (at == Top || kinds[at] != Folder) {
			return false
		}
		at = at.Join(step)
	}
	return !path.IsAbs(string(link.Target))
}

func (k Kind) describe() string {
	if k == File || k == Folder || k == Link {
		return "a " + string(k)
	}
	return "a device, a pipe or a socket, which a copy cannot hold"
}
