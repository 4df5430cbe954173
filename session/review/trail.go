package review

import (
	"cmp"
	"io/fs"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

type location struct {
	environmentID string
	path          machine.Path
}

// A step is one edit of a file, and where its two versions can be had.
type step struct {
	storedEdit
	read      func(machine.Sum, fs.FileMode) (*machine.Content, error)
	byCommand bool
	source    *source // in a Whole
}

func (s step) load() (patch.Edit, error) {
	before, err := s.read(s.Before, s.Mode)
	if err != nil {
		return patch.Edit{}, err
	}
	after, err := s.read(s.After, s.modeAfter())
	return patch.Edit{OldPath: s.OldPath, NewPath: s.NewPath, Before: before, After: after}, err
}

// A trail is the edits of one file, through its moves. It holds no content,
// so that a turn of any size can be worked through a few files at a time.
type trail struct {
	Origin
	steps []step

	// These are known once it has been loaded.
	firstID int
	hunks   []storedHunk // one for each part
	size    int
	// tangled means that someone else changed the agent's lines between two steps.
	tangled bool
	// cut, if set, takes the place of the hunks that a diff finds.
	cut []patch.Hunk
}

func (tr *trail) last() step { return tr.steps[len(tr.steps)-1] }

func (tr *trail) deleted() bool { return tr.last().NewPath == "" }

// path is where the file is afterwards or, if it is deleted, where it was.
func (tr *trail) path() machine.Path {
	return cmp.Or(tr.last().NewPath, tr.steps[0].OldPath, tr.last().OldPath)
}

func (tr *trail) label() string { return tr.Name(tr.path()) + " on " + tr.EnvironmentID }

// doubt says why the file is reverted only if the user asks for just that, or is empty.
func (tr *trail) doubt() string {
	for _, s := range tr.steps {
		if s.Doubt != "" {
			return s.Doubt
		}
	}
	if tr.tangled {
		return "it may hold more than the agent's change: something else changed the same lines during the turn"
	}
	return ""
}

// any reports whether one of its parts meets a condition.
func (tr *trail) any(condition func(id int) bool) bool {
	for i := range tr.hunks {
		if condition(tr.firstID + i) {
			return true
		}
	}
	return false
}

// load joins the steps into one edit. What others did to the file in between
// goes into its Before, so that it holds the agent's changes alone.
func (tr *trail) load() (_ *file, tangled bool, _ error) {
	first, last := tr.steps[0], tr.last()
	before, err := first.read(first.Before, first.Mode)
	if err != nil {
		return nil, false, err
	}
	for i, next := range tr.steps[1:] {
		previous := tr.steps[i]
		if left := previous.modeAfter(); modeOf(before) != 0 && left != 0 && next.Mode != 0 && next.Mode != left {
			before = &machine.Content{Data: before.Data, Mode: next.Mode}
		}
		if previous.After == next.Before {
			continue
		}
		left, leftErr := previous.read(previous.After, 0)
		found, foundErr := next.read(next.Before, 0)
		if err := cmp.Or(leftErr, foundErr); err != nil {
			return nil, false, err
		}
		clean := false
		switch {
		case left == nil || left.Link || found == nil || found.Link:
		case before == nil && patch.Binary(left.Data, found.Data):
		case before == nil: // the agent made the file, which is no longer its alone
			var added []byte
			if added, clean = linesAdded(left.Data, found.Data); len(added) > 0 {
				before, first.OldPath = &machine.Content{Data: added, Mode: next.Mode}, tr.path()
			}
		case !before.Link:
			before = new(*before)
			before.Data, clean = patch.Merge(left.Data, before.Data, found.Data)
		}
		tangled = tangled || !clean
	}
	after, err := last.read(last.After, last.modeAfter())
	if err != nil {
		return nil, false, err
	}
	f := inParts(tr.Origin, patch.Edit{OldPath: first.OldPath, NewPath: last.NewPath, Before: before, After: after}, tr.firstID)
	if f.outgrown = last.Outgrown; tr.cut != nil {
		f.diff.Hunks = tr.cut
	}
	return f, tangled, nil
}

// linesAdded returns the lines that are new in after, and whether they replace none.
func linesAdded(before, after []byte) (added []byte, only bool) {
	diff := patch.Compare(before, after)
	only = true
	for _, hunk := range diff.Hunks {
		only = only && hunk.OldStart == hunk.OldEnd
		for _, line := range diff.New[hunk.NewStart:hunk.NewEnd] {
			added = append(added, line...)
		}
	}
	return diff.Encoding.Encode(added), only
}

// A tracker sorts edits into trails.
type tracker struct {
	trails []*trail
	// at has each file by its latest path, and a deleted one by where it was.
	at map[location]*trail
}

// follow adds edits that were made together.
func (k *tracker) follow(origin Origin, steps []step) {
	if k.at == nil {
		k.at = map[location]*trail{}
	}
	where := func(path machine.Path) location { return location{origin.EnvironmentID, path} }
	trails := make([]*trail, len(steps))
	for i, s := range steps {
		tr := k.at[where(s.OldPath)]
		if gone := k.at[where(s.NewPath)]; s.OldPath == "" && gone != nil && gone.deleted() {
			tr = gone
		}
		if tr == nil || tr.deleted() && s.OldPath != "" { // or someone else has made it anew
			tr = &trail{Origin: origin}
			k.trails = append(k.trails, tr)
		}
		tr.steps, trails[i] = append(tr.steps, s), tr
	}
	for _, s := range steps { // afterwards, as names can be swapped
		delete(k.at, where(s.OldPath))
	}
	for i, s := range steps {
		if s.NewPath != "" {
			k.at[where(s.NewPath)] = trails[i]
		} else if k.at[where(s.OldPath)] == nil {
			k.at[where(s.OldPath)] = trails[i]
		}
	}
}

// numbered returns the trails that change something, with their parts numbered from 1.
func (k *tracker) numbered() (trails []*trail, _ error) {
	next, alike := 1, map[storedHunk]int{}
	for _, tr := range k.trails {
		f, tangled, err := tr.load()
		if err != nil {
			return nil, err
		}
		if f.OldPath == f.NewPath && f.Before.Sum() == f.After.Sum() && modeOf(f.Before) == modeOf(f.After) {
			continue
		}
		whole := storedHunk{EnvironmentID: f.EnvironmentID, Path: f.Path(), Deleted: f.After == nil}
		alike[whole]++
		whole.Nth = alike[whole]
		tr.hunks = slices.Repeat([]storedHunk{whole}, f.parts())
		for i := f.firstHunk(); i < len(tr.hunks) && !f.indivisible(); i++ {
			tr.hunks[i].Line = f.diff.Hunks[i-f.firstHunk()].OldStart + 1
		}
		tr.firstID, tr.tangled, tr.size = next, tangled, len(patch.DataOf(f.Before))+len(patch.DataOf(f.After))
		trails, next = append(trails, tr), next+f.parts()
	}
	return trails, nil
}

// batches groups trails by machine, and then into as many as can be held in memory at once.
func batches(trails []*trail) (all [][]*trail) {
	const mostFiles, mostBytes = 1000, 8 << 20
	for len(trails) > 0 {
		var batch, elsewhere []*trail
		size := 0
		for _, tr := range trails {
			if tr.EnvironmentID != trails[0].EnvironmentID || tr.Fingerprint != trails[0].Fingerprint {
				elsewhere = append(elsewhere, tr)
				continue
			}
			if len(batch) == mostFiles || len(batch) > 0 && size+tr.size > mostBytes {
				all, batch, size = append(all, batch), nil, 0
			}
			batch, size = append(batch, tr), size+tr.size
		}
		all, trails = append(all, batch), elsewhere
	}
	return all
}
