package review

import (
	"cmp"
	"fmt"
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
	doubt     string // why undo leaves it alone
	// implied means that it came or went with something in it.
	implied bool
}

// changed reports whether undo and redo act on the folder for its own sake.
func (f *folder) changed() bool { return f.byCommand && f.doubt == "" && f.before != f.after }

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
	// cleared are the files that the turn had taken from its destination before. They return after it.
	cleared map[*trail]bool
}

// follow adds a record, and returns the gaps that its moves in doubt leave. earlier are the turn's files until then.
func (l *layout) follow(r record, earlier []*trail) (gaps []thread.Gap) {
	at := func(path machine.Path, before fs.FileMode) *folder {
		where := location{r.Origin.EnvironmentID, path}
		if l.folders[where] == nil {
			l.folders[where] = &folder{Origin: r.Origin, path: path, before: before, after: before}
		}
		return l.folders[where]
	}
	for _, change := range r.Layout {
		switch {
		case change.From == "" && change.Swaps == nil:
			f := at(change.Path, change.Before)
			if f.before != 0 && f.after != change.Before && f.after != machine.AnyFolder { // what someone else did meanwhile stands
				f.before = change.Before
			}
			f.after, f.byCommand, f.doubt = change.After, true, cmp.Or(f.doubt, change.Doubt)
		case change.Doubt != "":
			gaps = append(gaps, r.Origin.gap(change.From, "it was moved to "+r.Origin.Name(change.Path)+", and "+change.Doubt))
		default:
			m := &move{r.Origin, change, map[*trail]bool{}}
			for _, tr := range earlier {
				if from := tr.steps[0].OldPath; tr.EnvironmentID == m.EnvironmentID && from != "" && m.fills(from) {
					m.cleared[tr] = true
				}
			}
			l.moves = append(l.moves, m)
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
	for _, tr := range trails {
		l.imply(tr.Origin, tr.steps[0].OldPath, tr.last().NewPath)
	}
	for _, m := range l.moves {
		l.imply(m.Origin, m.From, m.Path)
	}
}

func (l *layout) imply(origin Origin, from, to machine.Path) {
	for i, path := range []machine.Path{from, to} {
		for dir := path.Dir(); path != "" && dir != "/"; dir = dir.Dir() {
			if f := l.folders[location{origin.EnvironmentID, dir}]; f != nil && (i == 0 && f.after == 0 || i == 1 && f.before == 0) {
				f.implied = true
			}
		}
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
func (l *layout) changedFolders() []*folder { return l.sortedFolders((*folder).changed) }

func (l *layout) sortedFolders(wanted func(*folder) bool) []*folder {
	folders := slices.DeleteFunc(slices.Collect(maps.Values(l.folders)), func(f *folder) bool { return !wanted(f) })
	slices.SortFunc(folders, func(a, b *folder) int {
		return cmp.Or(cmp.Compare(a.EnvironmentID, b.EnvironmentID), cmp.Compare(a.path, b.path))
	})
	return folders
}

// doubts names the folders that undo leaves alone, unless a file speaks for them.
func (l *layout) doubts() (gaps []thread.Gap) {
	for _, f := range l.sortedFolders(func(f *folder) bool { return f.doubt != "" && f.before != f.after && !f.implied }) {
		gaps = append(gaps, f.gap(f.path, "the folder "+f.fate()+", and "+f.doubt))
	}
	return gaps
}

func (f *folder) fate() string {
	switch {
	case f.before == 0:
		return "was made"
	case f.after == 0:
		return "was removed"
	}
	return fmt.Sprintf("went from mode %s to %s", octal(f.before), octal(f.after))
}

// describe returns the changes that no file speaks for, as far as no undo has taken them back.
func (l *layout) describe(s standing) (changes []thread.LayoutChange) {
	add := func(origin Origin, path machine.Path, what string) {
		changes = append(changes, thread.LayoutChange{EnvironmentID: origin.EnvironmentID, URI: origin.Known(path), Path: origin.Name(path), What: what})
	}
	for _, f := range l.sortedFolders(func(f *folder) bool { return f.changed() && !f.implied && !s.passed }) {
		add(f.Origin, f.path, "the folder "+f.fate())
	}
	for _, m := range l.moves {
		switch {
		case s.movedBack[m.ID]:
		case len(m.Swaps) > maxNamedSwaps:
			add(m.Origin, m.Path, fmt.Sprintf("a copy wrote %d files and folders in it that have no diff", len(m.Swaps)))
		case m.Swaps == nil:
			add(m.Origin, m.Path, "it was moved here from "+m.Name(m.From))
		default:
			for _, change := range m.Swaps {
				add(m.Origin, change.Path, describeSwap(change.Swap))
			}
		}
	}
	return changes
}

// DescribeLayout returns what a checkpoint did beside its changes of files, and is surely its own.
func DescribeLayout(origin Origin, c machine.Checkpoint) []thread.LayoutChange {
	l, r := layout{folders: map[location]*folder{}}, record{Origin: origin}
	for _, change := range c.Layout {
		if !change.Contested {
			r.Layout = append(r.Layout, storedLayout{Path: change.Path, Before: change.Before, After: change.After, From: change.From})
		}
	}
	l.follow(r, nil)
	l.markImplied(nil)
	for _, change := range c.Changes {
		l.imply(origin, change.Path, change.Path)
	}
	return l.describe(standing{})
}
