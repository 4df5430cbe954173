package machine

import (
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Name is a file's path below the root of a mirror, which is the same on both machines.
// In JSON it is escaped as in a URI, since it need not be UTF-8.
type Name string

// Valid reports whether n is clean, and so stays below its root.
func (n Name) Valid() bool {
	return n != "" && !strings.ContainsRune(string(n), 0) && path.Clean("/"+string(n)) == "/"+string(n)
}

// In returns the path of n below root.
func (n Name) In(root Path) Path { return root.Resolve(string(n)) }

// MarshalText escapes n.
func (n Name) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(n)}).EscapedPath()), nil
}

// UnmarshalText does not check that n is Valid.
func (n *Name) UnmarshalText(escaped []byte) error {
	name, err := url.PathUnescape(string(escaped))
	*n = Name(name)
	return err
}

// A Revision is what a mirror keeps equal of a file or link. The zero value means that there is neither.
type Revision struct {
	Sum        Sum  `json:"sum,omitzero"`
	Executable bool `json:"executable,omitzero"`
}

// Exists is false for the zero Revision.
func (r Revision) Exists() bool { return r.Sum != "" }

// Revision returns that of c, which may be nil.
func (c *Content) Revision() Revision {
	return Revision{Sum: c.Sum(), Executable: c != nil && !c.Link && IsExecutable(c.Mode)}
}

// IsExecutable goes by the owner's permission, as git does.
func IsExecutable(mode fs.FileMode) bool { return mode&0o100 != 0 }

// A SurveyQuery asks what has changed in one side of a mirror.
type SurveyQuery struct {
	Root Path `json:"root"`
	// Since is the Cursor of an earlier Survey. Without one that is still good, the answer is Complete.
	Since string `json:"since,omitzero"`
	// Also are reported whether or not they have changed, and followed from now on even if they are ignored.
	Also []Name `json:"also,omitempty"`
	// Hidden files are left out, as are secret ones.
	Hidden Hidden `json:"hidden,omitzero"`
	// WithData asks for the content of the first few changed files.
	WithData bool `json:"withData,omitzero"`
	// Tag comes back in the Survey.
	Tag int64 `json:"tag,omitzero"`
}

// A Survey answers a SurveyQuery.
type Survey struct {
	Root    Path `json:"root"` // with links resolved
	Missing bool `json:"missing,omitzero"`
	// MirrorID is that of the mirror which has claimed the folder, if any has.
	MirrorID string `json:"mirrorId,omitzero"`
	// Serial is that of the last Push that the folder has taken.
	Serial int64 `json:"serial,omitzero"`
	// Modeless means that its disk takes every file for executable.
	Modeless bool   `json:"modeless,omitzero"`
	Cursor   string `json:"cursor"`
	Tag      int64  `json:"tag,omitzero"`
	// Withheld means that the answer did not fit into a Checkpoint, and has to be asked for.
	Withheld bool `json:"withheld,omitzero"`
	// Complete means that Files has all that the machine follows. A name that it lacks may exist all the same.
	Complete bool           `json:"complete,omitzero"`
	Files    []SurveyedFile `json:"files,omitempty"`
}

// A SurveyedFile is how a name stands. A folder counts as no file.
type SurveyedFile struct {
	Name Name `json:"name"`
	Revision
	Size int64       `json:"size,omitzero"`
	Mode fs.FileMode `json:"mode,omitzero"`
	// Ignored goes by the rules of git on that machine.
	Ignored bool `json:"ignored,omitzero"`
	// Unknown means that Revision says nothing: the file is not followed, or cannot be read.
	Unknown bool   `json:"unknown,omitzero"`
	Data    []byte `json:"data,omitzero"`
}

// A Push brings local changes to a mirror. Its files follow it on a stream.
type Push struct {
	// ID is what a Command's After names.
	ID   string `json:"id"`
	Root Path   `json:"root"`
	// After, if set, is a push that this one waits for. Unless that arrives, this one is refused.
	After string `json:"after,omitzero"`
	// MirrorID must be the folder's. With Claim it becomes so, and the folder is made if need be.
	MirrorID string `json:"mirrorId"`
	Claim    bool   `json:"claim,omitzero"`
	// Serial, if set, becomes the folder's. A push with files has one. One that a later one has overtaken is refused.
	Serial int64 `json:"serial,omitzero"`
	// Base is a Serial that the folder is known to have reached. If it is older, it has been restored from a copy.
	Base int64 `json:"base,omitzero"`
	// Holds are some files that the folder is known to have. If it has none of them, it may have been emptied.
	Holds []Name `json:"holds,omitempty"`
	// Folder, if set, is made if it is missing.
	Folder Name `json:"folder,omitzero"`
	// Flush has each file written through to the disk.
	Flush bool `json:"flush,omitzero"`
	// Aside ends the new name of a file that is in the way.
	Aside  string `json:"aside"`
	Hidden Hidden `json:"hidden,omitzero"`
}

// A PushedFile writes or removes one file or link.
type PushedFile struct {
	Name Name `json:"name"`
	// Replaces are the revisions that may be lost. Any other is moved aside or, by a removal, left.
	Replaces []Revision  `json:"replaces"`
	After    Revision    `json:"after,omitzero"`
	Size     int64       `json:"size,omitzero"`
	Mode     fs.FileMode `json:"mode,omitzero"`
}

// A Receipt answers a Push.
type Receipt struct {
	// Stale means that nothing was done, because the folder is not as the push expects it.
	Stale bool `json:"stale,omitzero"`
	// Serial is that of the push, if it has one.
	Serial int64 `json:"serial,omitzero"`
	// Exceptions are the files that did not simply arrive.
	Exceptions []PushException `json:"exceptions,omitempty"`
}

// Whole reports whether the folder now has all of the push that it can hold.
func (r Receipt) Whole() bool {
	return !r.Stale && !slices.ContainsFunc(r.Exceptions, func(e PushException) bool { return e.Outdated })
}

// A PushException is what became of one PushedFile.
type PushException struct {
	Name Name `json:"name"`
	// Failure, if set, says why it did not arrive.
	Failure string `json:"failure,omitzero"`
	// Outdated means that the failure leaves the folder behind. Otherwise no file can have that name there.
	Outdated bool `json:"outdated,omitzero"`
	// Arrived is set if the file changed while it was sent.
	Arrived Revision `json:"arrived,omitzero"`
	// MovedAside is the new name of what was in its way.
	MovedAside Name `json:"movedAside,omitzero"`
	// Kept means that it was to be removed, but had changed there. Revived means that it had been removed there.
	Kept    bool `json:"kept,omitzero"`
	Revived bool `json:"revived,omitzero"`
}
