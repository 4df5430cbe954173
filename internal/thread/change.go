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

	// Binary means that the file is not text. Its one hunk then stands for all of it.
	Binary bool `json:"binary,omitzero"`
	// OldMode and NewMode are permissions in octal, such as "644", and set only if they differ.
	OldMode string `json:"oldMode,omitzero"`
	NewMode string `json:"newMode,omitzero"`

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

	// Edited means, in a review, that its lines have been changed since, so that it cannot be reverted.
	Edited bool `json:"edited,omitzero"`
	// LaterLines are the lines of its new range that those changes wrote.
	LaterLines []int `json:"laterLines,omitempty"`
}

// A Review is everything that one turn changed, on all machines. That of a whole thread has no TurnID.
type Review struct {
	TurnID  string         `json:"turnId"`
	Changes []FileChange   `json:"changes"`
	Layout  []LayoutChange `json:"layout,omitempty"`
	Gaps    []Gap          `json:"gaps,omitempty"`
	// Unreached names the machines that did not answer, whose files are shown as the agent left them.
	Unreached []string `json:"unreached,omitempty"`
}

// A LayoutChange has no hunks, and is undone with its turn: a folder's change, or the move of something that is not covered.
type LayoutChange struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Path          string       `json:"path"` // as in a FileChange
	// What says what happened, such as "the folder was removed".
	What string `json:"what"`
}

// A Gap is a file or folder whose changes review and undo do not cover.
type Gap struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Path          string       `json:"path"` // as in a FileChange
	// Reason completes "it is not covered, because …".
	Reason string `json:"reason"`
}

// A FileRef names a file on a machine.
type FileRef struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
}

// An Undo is the outcome of an undo, a redo or a rewind.
type Undo struct {
	TurnID    string       `json:"turnId"`
	Reverted  []FileChange `json:"reverted"`
	Conflicts []Conflict   `json:"conflicts"`
	// Commands ran in that turn too. What they did beside the changes in its review remains.
	Commands []string `json:"commands"`
	Gaps     []Gap    `json:"gaps,omitempty"`
	// Summary says all of this in a few lines, for the user.
	Summary string `json:"summary"`
}

// InConflict returns the files of the Conflicts.
func (u Undo) InConflict() (files []FileRef) {
	for _, conflict := range u.Conflicts {
		files = append(files, FileRef{EnvironmentID: conflict.EnvironmentID, URI: conflict.URI})
	}
	return files
}

// A Conflict is a file that was left as it is.
type Conflict struct {
	EnvironmentID string       `json:"environmentId"`
	URI           machine.Path `json:"uri"`
	Reason        string       `json:"reason"`
}
