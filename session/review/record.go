package review

import (
	"cmp"
	"io/fs"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// ledgerVersion is in every record, and rises when an older program would misread one.
// Each version only adds to the one before, so one log may hold records of all.
const ledgerVersion = 3

// A record is one line of the log.
type record struct {
	Version int       `json:"version"`
	At      time.Time `json:"at,omitzero"`
	TurnID  string    `json:"turnId,omitzero"`

	// Messages are the user's, by item id, which joined the turn since its last record.
	Messages []string `json:"messages,omitempty"`
	// SplitAt makes what the turn did after that message a turn of its own, with the message's id.
	SplitAt string `json:"splitAt,omitzero"`
	// Rewound are turns that have left the conversation.
	Rewound []string `json:"rewound,omitempty"`

	// Edits were made, or about to be. They count unless the next record for them says Failed.
	Origin Origin       `json:"origin,omitzero"`
	Edits  []storedEdit `json:"edits,omitempty"`
	Failed bool         `json:"failed,omitzero"`
	// ByCommand says that the edits are from a checkpoint.
	ByCommand bool `json:"byCommand,omitzero"`
	// Layout is what a command did before those edits, or along with them.
	Layout []storedLayout `json:"layout,omitempty"`
	// PartOf names a checkpoint that takes several records. It is whole once a record Completes it.
	PartOf    string `json:"partOf,omitzero"`
	Completes string `json:"completes,omitzero"`
	// Lost is the id of a Loss, for which Gaps stand. Its machine has Answered for it, and perhaps Recovered it.
	Lost      string `json:"lost,omitzero"`
	Answered  string `json:"answered,omitzero"`
	Recovered bool   `json:"recovered,omitzero"`
	// Gaps are where a command may have changed more.
	Gaps []thread.Gap `json:"gaps,omitempty"`
	// Commands ran in that turn.
	Commands []string `json:"commands,omitempty"`

	// The user gave a State to some hunks, which Note tells the model. Unsaved ones got it only in a buffer.
	State   thread.HunkState `json:"state,omitzero"`
	Hunks   []storedHunk     `json:"hunks,omitempty"`
	Unsaved []storedHunk     `json:"unsaved,omitempty"`
	Note    string           `json:"note,omitzero"`
	// Told says that the model has had every Note so far.
	Told bool `json:"told,omitzero"`

	// Action is set if that was part of an undo or a redo, and Done once this has left nothing.
	Action action `json:"action,omitzero"`
	Done   bool   `json:"done,omitzero"`
	// Displaced has the files that the undo found changed by others. Without Hunks, it is about to overwrite them.
	Displaced []displacement `json:"displaced,omitempty"`
	// Moved is the id of a move in a Layout that the undo or redo has made. If Forced, it took whatever was there.
	Moved  string `json:"moved,omitzero"`
	Forced bool   `json:"forced,omitzero"`
	// Remade are the folders on Origin's machine that the undo had to make again.
	Remade []machine.Path `json:"remade,omitempty"`
}

func (r record) edited() bool { return len(r.Edits)+len(r.Layout) > 0 }

type action string

const (
	undoing action = "undo"
	redoing action = "redo"
)

type storedEdit struct {
	OldPath machine.Path `json:"oldUri,omitzero"`
	NewPath machine.Path `json:"newUri,omitzero"`
	Before  machine.Sum  `json:"before,omitzero"`
	After   machine.Sum  `json:"after,omitzero"`
	Mode    fs.FileMode  `json:"mode,omitzero"`
	NewMode fs.FileMode  `json:"newMode,omitzero"` // if it is not Mode
	NewDirs int          `json:"newDirs,omitzero"`
	// Outgrown is as in a machine.TreeChange.
	Outgrown bool `json:"outgrown,omitzero"`
	// Doubt, if set, says why no undo may take the edit back unasked.
	Doubt string `json:"doubt,omitzero"`
}

// A storedLayout is a machine.LayoutChange.
type storedLayout struct {
	Path     machine.Path `json:"uri"`
	Before   fs.FileMode  `json:"before,omitzero"`
	After    fs.FileMode  `json:"after,omitzero"`
	From     machine.Path `json:"fromUri,omitzero"`
	ID       string       `json:"id,omitzero"` // of a move, or of Swaps
	Identity string       `json:"identity,omitzero"`
	// Swaps are those of one copy to Path.
	Swaps []machine.LayoutChange `json:"swaps,omitempty"`
	// Doubt, if set, says why undo leaves it alone.
	Doubt string `json:"doubt,omitzero"`
}

func storedEditOf(e patch.Edit) storedEdit {
	stored := storedEdit{OldPath: e.OldPath, NewPath: e.NewPath, Before: e.Before.Sum(), After: e.After.Sum(), Mode: modeOf(e.Before), NewDirs: e.NewDirs}
	if modeOf(e.After) != stored.Mode {
		stored.NewMode = modeOf(e.After)
	}
	return stored
}

func (e storedEdit) modeAfter() fs.FileMode { return cmp.Or(e.NewMode, e.Mode) }

// modeOf is zero if there is no file, or its mode is not known.
func modeOf(content *machine.Content) fs.FileMode {
	if content == nil || content.Link {
		return 0
	}
	return content.Mode
}

// A storedHunk names a hunk by its place, as another version may number them differently.
type storedHunk struct {
	EnvironmentID string       `json:"environmentId"`
	Path          machine.Path `json:"uri"`
	Deleted       bool         `json:"deleted,omitzero"`
	// Nth tells apart, from 1, the files of a turn that ended up alike. It is 0, for all of them, in version 1.
	Nth int `json:"nth,omitzero"`
	// Line is where it starts in the old text, from 1. It is 0 for a move, a mode or a whole file.
	Line int `json:"line"`
}

func (h storedHunk) file() storedHunk {
	h.Line = 0
	return h
}

// A displacement is just what an undo did to a file, so that a redo can bring back every byte.
type displacement struct {
	File  storedHunk   `json:"file"`
	Edits []storedEdit `json:"edits"`
}

// A mark is what the user last made of a hunk, and how.
type mark struct {
	state   thread.HunkState
	byUndo  bool
	unsaved bool
	// wasKept means that an undo has reverted a kept hunk, which a redo brings back as kept.
	wasKept bool
}

func (m mark) after(r record) mark {
	switch {
	case r.Action == undoing:
		return mark{state: r.State, byUndo: true, wasKept: m.wasKept || m.state == thread.Kept}
	case r.Action == redoing && m.wasKept:
		return mark{state: thread.Kept}
	default:
		return mark{state: r.State}
	}
}

// A standing is what the user has made of a turn.
type standing struct {
	marks map[storedHunk]mark
	// displaced is by file. So is displacing, of which a crash may have kept the outcome off the record.
	displaced, displacing map[storedHunk][]storedEdit
	remadeDirs            map[location]bool
	movedBack, forced     map[string]bool // by the id of a move
	// passed means that an undo is through with the turn, and redoable that no redo has been since.
	passed, redoable bool
}

func standingOf(records []record) standing {
	s := standing{
		marks: map[storedHunk]mark{}, remadeDirs: map[location]bool{}, movedBack: map[string]bool{}, forced: map[string]bool{},
		displaced: map[storedHunk][]storedEdit{}, displacing: map[storedHunk][]storedEdit{},
	}
	for _, r := range records {
		for _, hunk := range r.Hunks {
			s.marks[hunk] = s.mark(hunk).after(r)
			delete(s.displaced, hunk.file())
			delete(s.displacing, hunk.file())
		}
		for _, hunk := range r.Unsaved {
			unsaved := s.mark(hunk).after(r)
			unsaved.unsaved = true
			s.marks[hunk] = unsaved
		}
		for _, d := range r.Displaced {
			if len(r.Hunks) > 0 {
				s.displaced[d.File] = d.Edits
			} else {
				s.displacing[d.File] = d.Edits
			}
		}
		for _, dir := range r.Remade {
			s.remadeDirs[location{r.Origin.EnvironmentID, dir}] = true
		}
		if r.Moved != "" {
			s.movedBack[r.Moved], s.forced[r.Moved] = r.Action == undoing, s.forced[r.Moved] || r.Forced
		}
		switch {
		case r.Action == undoing:
			s.passed, s.redoable = r.Done, true
		case r.Action == redoing:
			s.passed, s.redoable = false, !r.Done
		case r.State == thread.Kept, r.edited():
			s.passed = false
		}
	}
	return s
}

func (s standing) mark(hunk storedHunk) mark {
	if m, ok := s.marks[hunk]; ok {
		return m
	}
	hunk.Nth = 0
	return s.marks[hunk]
}

// settled reports whether the turn is surely undone, which can be told without reading a file.
func (s standing) settled() bool {
	for _, m := range s.marks {
		if m.unsaved {
			return false
		}
	}
	return s.passed
}
