package machine

import (
	"io/fs"
	"time"
)

// MaxCheckpointFile is the size of the largest file whose changes a Checkpoint holds.
const MaxCheckpointFile = 16 << 20

// RecoveryTime is how long a machine keeps what it needs to make up for a Checkpoint that a kill has prevented.
const RecoveryTime = 7 * 24 * time.Hour

// A Watch asks what a command changes below some folders.
type Watch struct {
	// Owner is the same for all the commands of one thread. Each change is reported to it once.
	Owner string `json:"owner"`
	// Turn, if it is new, drops what the owner has not heard of the one before. A recovery asks by it.
	Turn  string `json:"turn,omitzero"`
	Roots []Path `json:"roots"`
	// Hidden stays out of the Checkpoint even if the command itself may read it.
	Hidden Hidden `json:"hidden,omitzero"`
	// Named are the files that the command plainly writes, perhaps with wildcards in their last part.
	// One that changes is a Gap even if it lies deep in an ignored folder.
	Named []Path `json:"named,omitempty"`
	// Mirror is answered in the Checkpoint of the exit, if the answer is small.
	Mirror *SurveyQuery `json:"mirror,omitzero"`
}

// Hidden is what the user keeps from the model.
type Hidden struct {
	DenyRead []string `json:"denyRead,omitempty"` // absolute globs
	// Home, if set, hides that user's credential stores, except for what the globs of AllowRead match.
	Home      Path     `json:"home,omitzero"`
	AllowRead []string `json:"allowRead,omitempty"`
}

// A Checkpoint is what an owner's commands have changed since its last one. It leaves out
// what changed while none of them was watched, what was committed, and what was disowned.
type Checkpoint struct {
	// Changes are sorted by path. A path has several, in order, if somebody else's change came between them.
	Changes []TreeChange `json:"changes,omitempty"`
	// Layout has the folders, sorted by path, and then the moves.
	Layout []LayoutChange `json:"layout,omitempty"`
	Gaps   []Gap          `json:"gaps,omitempty"`
	Mirror *Survey        `json:"mirror,omitzero"`
}

// A TreeChange is what became of one file or link. A rename is two of them.
type TreeChange struct {
	Path Path `json:"path"` // with the links above it resolved
	// Before is nil for a new file, and After for one that is gone.
	Before *Version `json:"before,omitzero"`
	After  *Version `json:"after,omitzero"`
	// Outgrown means that the file is not gone, although After is nil: its new version could not be kept.
	Outgrown bool `json:"outgrown,omitzero"`
	// NewDirs counts the folders above a new file that were made with it.
	NewDirs int `json:"newDirs,omitzero"`
	// Doubt, if set, says why taking this change back could lose something. Undo then asks first.
	Doubt string `json:"doubt,omitzero"`
	// Contested means that another owner's command was running too, so it may not be ours.
	Contested bool `json:"contested,omitzero"`
}

// A Version is a Content that the machine keeps for a while.
type Version struct {
	Sum  Sum         `json:"sum"`
	Mode fs.FileMode `json:"mode"` // zero for a link, which its Sum marks
	Size int64       `json:"size"`
	// Data is left out if the Checkpoint would be too large. It is then fetched by Sum.
	Data []byte `json:"data,omitzero"`
}

// SumOf is empty for a nil Version, which stands for no file.
func SumOf(version *Version) Sum {
	if version == nil {
		return ""
	}
	return version.Sum
}

// A Gap is a file or folder whose changes no Checkpoint holds.
type Gap struct {
	Path Path `json:"path"`
	// Reason completes "it is not covered, because …".
	Reason string `json:"reason"`
}
