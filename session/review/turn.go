package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// A Turn is all that one turn's edits changed, one edit for each file.
type Turn struct {
	ID       string
	ledger   *Ledger
	files    []*file
	commands []string
	states   map[int]thread.HunkState
	// tangled files had the agent's lines changed by someone else between two of its edits.
	tangled  map[*file]bool
	madeDirs map[location]bool
}

// Turns returns the ids of the turns that edited something, the latest first.
func (l *Ledger) Turns() ([]string, error) {
	records, err := l.records()
	var ids []string
	for _, r := range slices.Backward(records) {
		if len(r.Edits) > 0 {
			ids = append(ids, r.TurnID)
		}
	}
	return slices.Compact(ids), err
}

// Turn returns the edits of a turn, which may be none.
func (l *Ledger) Turn(id string) (*Turn, error) {
	records, err := l.records()
	if err != nil {
		return nil, err
	}
	t := &Turn{ID: id, ledger: l, states: map[int]thread.HunkState{}, tangled: map[*file]bool{}, madeDirs: map[location]bool{}}
	at := map[location]*file{}
	states := map[storedHunk]thread.HunkState{}
	for _, r := range records {
		if r.TurnID != id {
			continue
		}
		if err := t.fold(r, at); err != nil {
			return nil, fmt.Errorf("reading the edits of turn %s: %w", id, err)
		}
		t.commands = append(t.commands, r.Commands...)
		for _, hunk := range r.Hunks {
			states[hunk] = r.State
		}
	}
	t.files = slices.DeleteFunc(t.files, func(f *file) bool { return f.changesNothing() })
	number(t.files)
	for _, f := range t.files {
		for _, id := range f.ids() {
			t.states[id] = states[f.stored(id)]
		}
	}
	return t, nil
}

type location struct {
	environmentID string
	path          machine.Path
}

// fold adds a commit's edits to those before it. at has each file by its latest
// path, and a deleted one by where it was.
func (t *Turn) fold(r record, at map[location]*file) error {
	where := func(path machine.Path) location { return location{r.Origin.EnvironmentID, path} }
	files := make([]*file, len(r.Edits))
	for i, e := range r.Edits {
		before, err := t.ledger.version(e.Before, e.Mode)
		if err != nil {
			return err
		}
		after, err := t.ledger.version(e.After, cmp.Or(e.NewMode, e.Mode))
		if err != nil {
			return err
		}
		edit := patch.Edit{OldPath: e.OldPath, NewPath: e.NewPath, Before: before, After: after}
		for n, dir := 0, e.NewPath.Dir(); n < e.NewDirs; n, dir = n+1, dir.Dir() {
			t.madeDirs[where(dir)] = true
		}
		f := at[where(e.OldPath)]
		if deleted := at[where(e.NewPath)]; before == nil && deleted != nil && deleted.After == nil {
			f = deleted
		}
		if f == nil || f.After == nil && before != nil { // or someone else has made it anew
			f = &file{Origin: r.Origin, Edit: edit}
			t.files = append(t.files, f)
		} else {
			t.extend(f, edit)
		}
		files[i] = f
	}
	for _, e := range r.Edits { // afterwards, as names can be swapped
		delete(at, where(e.OldPath))
	}
	for i, e := range r.Edits {
		if e.NewPath != "" {
			at[where(e.NewPath)] = files[i]
		} else if at[where(e.OldPath)] == nil {
			at[where(e.OldPath)] = files[i]
		}
	}
	return nil
}

// extend makes f include the next edit of its file. What others did to the file
// in between goes into f.Before, so that f holds the agent's changes alone.
func (t *Turn) extend(f *file, next patch.Edit) {
	if f.After.Sum() != next.Before.Sum() {
		clean := false
		if !f.indivisible() && !next.Before.Link {
			before := *f.Before
			before.Data, clean = patch.Merge(f.After.Data, f.Before.Data, next.Before.Data)
			f.Before = &before
		}
		t.tangled[f] = t.tangled[f] || !clean
	}
	f.renewed = f.renewed || next.Before == nil
	f.NewPath, f.After = next.NewPath, next.After
}

func (f *file) changesNothing() bool {
	return f.OldPath == f.NewPath && (f.Before == nil || f.Before.Sum() == f.After.Sum() && !f.renewed)
}

func (f *file) stored(id int) storedHunk {
	hunk := storedHunk{EnvironmentID: f.EnvironmentID, Path: f.Path(), Deleted: f.After == nil}
	if i := id - f.firstID - f.firstHunk(); i >= 0 && !f.indivisible() {
		hunk.Line = f.diff.Hunks[i].OldStart + 1
	}
	return hunk
}

func (t *Turn) applied(id int) bool { return t.states[id] != thread.Reverted }

// Undone reports whether none of the turn's edits is left.
func (t *Turn) Undone() bool {
	return !slices.ContainsFunc(t.files, func(f *file) bool { return slices.ContainsFunc(f.ids(), t.applied) })
}

// Machines reaches the files of an environment as the user sees them.
type Machines interface {
	Read(ctx context.Context, origin Origin, paths []machine.Path) ([]machine.File, error)
	Commit(ctx context.Context, origin Origin, set patch.Set) error
}

// byMachine groups files, in the order in which their machines first appear.
func byMachine(files []*file) (groups [][]*file) {
	for _, f := range files {
		i := slices.IndexFunc(groups, func(group []*file) bool { return group[0].EnvironmentID == f.EnvironmentID })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

// Review describes the turn's edits where they are in the files as they are now.
// A machine that cannot be read is shown as the turn left it.
func (t *Turn) Review(ctx context.Context, machines Machines) thread.Review {
	review := thread.Review{TurnID: t.ID}
	for _, group := range byMachine(t.files) {
		edits, paths := make([]patch.Edit, len(group)), make([]machine.Path, len(group))
		for i, f := range group {
			edits[i] = f.with(t.applied)
			if paths[i] = edits[i].NewPath; paths[i] == "" {
				paths[i] = f.Path()
			}
		}
		found, err := machines.Read(ctx, group[0].Origin, paths)
		for i, f := range group {
			now := edits[i].After
			if err == nil {
				if content, err := found[i].Content(); err == nil {
					now = content
				}
			}
			review.Changes = append(review.Changes, t.describe(f, edits[i].After, now))
		}
	}
	return review
}

func (t *Turn) describe(f *file, expected, now *machine.Content) thread.FileChange {
	change := f.describe()
	change.Before, change.After = texts(f.Before, now)
	since := patch.Compare(patch.DataOf(expected), patch.DataOf(now)).Hunks
	reverted, moved := 0, 0 // by how many lines reverts, and then later edits, have shifted what follows
	for i := range change.Hunks {
		hunk := &change.Hunks[i]
		line := hunk.NewStart - 1 + reverted
		for ; len(since) > 0 && since[0].OldEnd <= line; since = since[1:] {
			moved = since[0].NewEnd - since[0].OldEnd
		}
		if hunk.NewStart = line + moved + 1; len(since) > 0 && since[0].OldStart < line {
			hunk.NewStart = since[0].NewStart + 1
		}
		if hunk.State = t.states[hunk.ID]; hunk.State == thread.Reverted {
			reverted += hunk.OldLines - hunk.NewLines
			change.Added, change.Removed = max(change.Added-hunk.NewLines, 0), max(change.Removed-hunk.OldLines, 0)
		}
	}
	return change
}
