package thread

import "agent-sidecar/internal/machine"

// ChangeKind says what became of a file.
type ChangeKind string

// A moved file is Updated, with FileChange.MovedFrom set.
const (
	Added   ChangeKind = "add"
	Updated ChangeKind = "update"
	Deleted ChangeKind = "delete"
)

// A FileChange is a proposed or applied edit to one file, for showing.
type FileChange struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Path          string       `json:"path"` // relative to the cwd where it lies below it
	MovedFrom     string       `json:"movedFrom,omitzero"`
	Kind          ChangeKind   `json:"kind"`
	Added         int          `json:"added"`
	Removed       int          `json:"removed"`
	Hunks         []Hunk       `json:"hunks"`

	// Before and After are the whole text, in approvals and reviews only.
	Before string `json:"before,omitzero"`
	After  string `json:"after,omitzero"`
}

// HunkState is what the user made of an applied hunk.
type HunkState string

// A hunk starts without a state.
const (
	Kept     HunkState = "kept"
	Reverted HunkState = "reverted"
)

// A Hunk is one run of changed lines. Its ranges leave out context and count
// from 1; an empty range starts at the line that follows the gap.
type Hunk struct {
	ID       int       `json:"id"` // unique within its approval or review
	OldStart int       `json:"oldStart"`
	OldLines int       `json:"oldLines"`
	NewStart int       `json:"newStart"`
	NewLines int       `json:"newLines"`
	Diff     string    `json:"diff"` // in unified form, with its @@ line and context
	State    HunkState `json:"state,omitzero"`
}

// A Review is everything that one turn's edits changed, on all machines.
type Review struct {
	TurnID  string       `json:"turnId"`
	Changes []FileChange `json:"changes"`
}

// An Undo is the outcome of undoing a turn.
type Undo struct {
	TurnID    string       `json:"turnId"`
	Reverted  []FileChange `json:"reverted"`
	Conflicts []Conflict   `json:"conflicts"`
	// Commands ran in that turn too, and their effects remain.
	Commands []string `json:"commands"`
	// Summary says all of this in a few lines, for the user.
	Summary string `json:"summary"`
}

// A Conflict is a file that was left as it is.
type Conflict struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Reason        string       `json:"reason"`
}
