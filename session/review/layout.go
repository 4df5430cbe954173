package review

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// A layout is what a turn did to folders, and its moves of what undo has no copy of.
// These have no hunks: they are undone and redone with the turn as a whole.
type layout struct {
	folders map[location]*folder
	moves   []*move // in their order
}

// A folder has the modes of a machine.LayoutChange, from before the turn and after it.
type folder struct {
	Origin
	path          machine.Path
	before, after fs.FileMode
	// byCommand is false for one that only a patch made, which comes and goes with its files.
	byCommand bool
	inDoubt   bool
	// implied means that it came or went with something in it.
	implied bool
}

// changed reports whether undo and redo act on the folder for its own sake.
func (f *folder) changed() bool { return f.byCommand && !f.inDoubt && f.before != f.after }

// modes returns the mode that a revision to state starts from, and the one that it leads to.
func (f *folder) modes(state thread.HunkState) (from, to fs.FileMode) {
	if state == thread.Reverted {
		return f.after, f.before
	}
	return f.before, f.after
}

type move struct {
	Origin
	storedLayout
}

// follow adds a record, and returns the gaps that its moves in doubt leave.
func (l *layout) follow(r record) (gaps []thread.Gap) {
	at := func(path machine.Path, before fs.FileMode) *folder {
		where := location{r.Origin.EnvironmentID, path}
		if l.folders[where] == nil {
			l.folders[where] = &folder{Origin: r.Origin, path: path, before: before, after: before}
		}
		return l.folders[where]
	}
	for _, change := range r.Layout {
		switch {
		case change.From == "":
			f := at(change.Path, change.Before)
			if f.before != 0 && f.after != change.Before && f.after != machine.AnyFolder { // what someone else did meanwhile stands
				f.before = change.Before
			}
			f.after, f.byCommand, f.inDoubt = change.After, true, f.inDoubt || change.Doubt != ""
		case change.Doubt != "":
			gaps = append(gaps, r.Origin.gap(change.From, "it was moved to "+r.Origin.Name(change.Path)+", and "+change.Doubt))
		default:
			l.moves = append(l.moves, &move{r.Origin, change})
		}
	}
	for _, e := range r.Edits {
		for n, dir := 0, e.NewPath.Dir(); n < e.NewDirs; n, dir = n+1, dir.Dir() {
			f := at(dir, 0)
			f.after = cmp.Or(f.after, machine.AnyFolder)
		}
	}
	return gaps
}

// markImplied finds the folders that came or went with a file or a move.
func (l *layout) markImplied(trails []*trail) {
	mark := func(origin Origin, from, to machine.Path) {
		for i, path := range []machine.Path{from, to} {
			for dir := path.Dir(); path != "" && dir != "/"; dir = dir.Dir() {
				if f := l.folders[location{origin.EnvironmentID, dir}]; f != nil && (i == 0 && f.after == 0 || i == 1 && f.before == 0) {
					f.implied = true
				}
			}
		}
	}
	for _, tr := range trails {
		mark(tr.Origin, tr.steps[0].OldPath, tr.last().NewPath)
	}
	for _, m := range l.moves {
		mark(m.Origin, m.From, m.Path)
	}
}

// standsAlone reports whether the layout has a change that reverting all hunks would leave.
func (l *layout) standsAlone() bool {
	for _, f := range l.folders {
		if f.changed() && !f.implied {
			return true
		}
	}
	return len(l.moves) > 0
}

// changedFolders returns them with each before those that it holds.
func (l *layout) changedFolders() []*folder {
	folders := slices.DeleteFunc(slices.Collect(maps.Values(l.folders)), func(f *folder) bool { return !f.changed() })
	slices.SortFunc(folders, func(a, b *folder) int {
		return cmp.Or(cmp.Compare(a.EnvironmentID, b.EnvironmentID), cmp.Compare(a.path, b.path))
	})
	return folders
}
