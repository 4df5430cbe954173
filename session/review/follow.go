package review

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// A span is the lines from start up to end, counted from 0.
type span struct{ start, end int }

func oldSpan(h patch.Hunk) span { return span{h.OldStart, h.OldEnd} }
func newSpan(h patch.Hunk) span { return span{h.NewStart, h.NewEnd} }

// overlaps is true where patch.Merge would find a conflict.
func (s span) overlaps(other span) bool {
	return s.start < other.end && other.start < s.end || s == other
}

// through returns where the lines are after some edits, and those of the edits that reach into them.
func (s span) through(edits []patch.Hunk) (moved span, touching []patch.Hunk) {
	first := sort.Search(len(edits), func(i int) bool { return edits[i].OldEnd > s.start || oldSpan(edits[i]) == s })
	last := first
	for last < len(edits) && oldSpan(edits[last]).overlaps(s) {
		last++
	}
	shift := func(past int) int {
		if past == 0 {
			return 0
		}
		return edits[past-1].NewEnd - edits[past-1].OldEnd
	}
	moved, touching = span{s.start + shift(first), s.end + shift(last)}, edits[first:last]
	if len(touching) > 0 {
		moved = span{min(moved.start, edits[first].NewStart), max(moved.end, edits[last-1].NewEnd)}
		if edits[first].OldStart < s.start {
			moved.start = edits[first].NewStart
		}
	}
	return moved, touching
}

// survives reports whether edits leave the lines as they are. A gap also needs the lines on either side.
func (s span) survives(edits []patch.Hunk) bool {
	if s.start == s.end {
		s = span{s.start - 1, s.end + 1}
	}
	_, touching := s.through(edits)
	return len(touching) == 0
}

// hunkID is the id of the part that holds one of the diff's hunks.
func (f *file) hunkID(hunk int) int {
	if f.indivisible() {
		return f.firstID
	}
	return f.firstID + f.firstHunk() + hunk
}

// spans returns where each of the diff's hunks is in the version that has only the applied parts.
func (f *file) spans(applied func(id int) bool) []span {
	spans, shift := make([]span, len(f.diff.Hunks)), 0
	for i, h := range f.diff.Hunks {
		start, length := h.OldStart+shift, h.OldEnd-h.OldStart
		if applied(f.hunkID(i)) {
			shift, length = shift+h.NewEnd-h.NewStart-length, h.NewEnd-h.NewStart
		}
		spans[i] = span{start, start + length}
	}
	return spans
}

// hasLines reports whether the file's hunks can be followed into what it holds now.
func (f *file) hasLines(now *machine.Content) bool {
	isLink := func(c *machine.Content) bool { return c != nil && c.Link }
	return !f.binary && !f.outgrown && !slices.ContainsFunc([]*machine.Content{f.Before, f.After, now}, isLink) &&
		!patch.Binary(patch.DataOf(f.Before), patch.DataOf(f.After), patch.DataOf(now))
}

// eachAsItIs gives visit the trails' files with what they hold now, after it has noticed what the user did to them.
// Of a machine that cannot be read, which it names, that is what the turn left.
func (t *Turn) eachAsItIs(ctx context.Context, machines Machines, trails []*trail, visit func(f *file, now *machine.Content) error) (unreached []string, err error) {
	for _, batch := range batches(trails) {
		files, paths := make([]*file, len(batch)), make([]machine.Path, len(batch))
		for i, tr := range batch {
			if files[i], _, err = tr.load(); err != nil {
				return nil, err
			}
			paths[i] = cmp.Or(files[i].with(t.applied).NewPath, tr.path())
		}
		var found []machine.File
		if id := batch[0].EnvironmentID; !slices.Contains(unreached, id) {
			if found, err = machines.Read(ctx, batch[0].Origin, paths); err != nil {
				found, unreached = nil, append(unreached, id)
			}
		}
		for i, f := range files {
			now := f.with(t.applied).After
			if found != nil {
				if content, err := found[i].Content(); err == nil {
					now = content
				}
			}
			t.notice(f, now)
			if err := visit(f, now); err != nil {
				return nil, err
			}
		}
	}
	return unreached, nil
}

// laterWriters returns the other turns that have edited a file, or been reverted in it, since this one last did.
func (t *Turn) laterWriters(file location) []string {
	if t.writers == nil {
		t.writers = map[location][]string{}
		records, _ := t.ledger.records() // the turn was read from them
		for _, r := range records {
			wrote := func(file location) { t.writers[file] = append(t.writers[file], r.TurnID) }
			for _, e := range r.Edits {
				wrote(location{r.Origin.EnvironmentID, cmp.Or(e.NewPath, e.OldPath)})
			}
			for _, hunk := range r.Hunks {
				if r.State != thread.Kept {
					wrote(location{hunk.EnvironmentID, hunk.Path})
				}
			}
		}
	}
	writers := t.writers[file]
	for i, id := range slices.Backward(writers) {
		if id == t.ID {
			writers = writers[i+1:]
			break
		}
	}
	return distinct(slices.Clone(writers))
}

// mayBeAnothers reports whether a later turn may be why a reverted hunk is in the file again.
// It goes by the hunk's longest line, since a diff may put a brace or a blank line elsewhere.
func (t *Turn) mayBeAnothers(f *file, h patch.Hunk) bool {
	lines := f.diff.New[h.NewStart:h.NewEnd]
	if len(lines) == 0 {
		lines = f.diff.Old[h.OldStart:h.OldEnd]
	}
	longest := slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) })
	file := location{f.EnvironmentID, f.Path()}
	return slices.ContainsFunc(t.laterWriters(file), func(id string) bool {
		other, err := t.ledger.Turn(id)
		return err != nil || other.mayHaveChanged(file, longest)
	})
}

func (t *Turn) mayHaveChanged(file location, line string) bool {
	i := slices.IndexFunc(t.trails, func(tr *trail) bool { return location{tr.EnvironmentID, tr.path()} == file })
	if i < 0 {
		return true
	}
	f, _, err := t.trails[i].load()
	return err != nil || f.indivisible() || slices.ContainsFunc(f.diff.Hunks, func(h patch.Hunk) bool {
		return slices.Contains(f.diff.Old[h.OldStart:h.OldEnd], line) || slices.Contains(f.diff.New[h.NewStart:h.NewEnd], line)
	})
}

// noticeEdits is notice for the files that meet a condition.
func (t *Turn) noticeEdits(ctx context.Context, machines Machines, condition func(*trail) bool) {
	trails := slices.DeleteFunc(slices.Clone(t.trails), func(tr *trail) bool { return !condition(tr) })
	_, _ = t.eachAsItIs(ctx, machines, trails, func(*file, *machine.Content) error { return nil }) // what acts on them reports it
}

// notice takes a hunk for reverted if the user has put its old lines back, as with the editor's
// own undo, and for applied if its new ones. That is not put on record, since they may do so again.
func (t *Turn) notice(f *file, now *machine.Content) {
	expected := f.with(t.applied).After
	if expected.Sum() == now.Sum() || f.outgrown {
		return
	}
	if f.indivisible() {
		switch other := f.with(func(id int) bool { return !t.applied(id) }); {
		case f.Moved() || other.After.Sum() != now.Sum():
		case t.applied(f.firstID):
			t.marks[f.firstID] = mark{state: thread.Reverted}
		case len(t.laterWriters(location{f.EnvironmentID, f.Path()})) == 0:
			t.marks[f.firstID] = mark{}
		}
		return
	}
	if now == nil || !f.hasLines(now) {
		return
	}
	since := patch.Compare(expected.Data, now.Data).Hunks
	sinceBefore, sinceAfter := patch.Compare(f.Before.Data, now.Data).Hunks, patch.Compare(f.After.Data, now.Data).Hunks
	for i, place := range f.spans(t.applied) {
		switch id, h := f.hunkID(i), f.diff.Hunks[i]; {
		case place.survives(since):
		case t.applied(id) && oldSpan(h).survives(sinceBefore):
			t.marks[id] = mark{state: thread.Reverted}
		case !t.applied(id) && newSpan(h).survives(sinceAfter) && !t.mayBeAnothers(f, h):
			t.marks[id] = mark{}
		}
	}
}

// describe places a file's hunks in what it holds now. Its Before is that without
// the agent's lines, so that a diff of the two shows nobody else's.
func (t *Turn) describe(f *file, now *machine.Content) thread.FileChange {
	change := f.describe()
	for i := range change.Hunks {
		change.Hunks[i].State = t.marks[change.Hunks[i].ID].state
	}
	if f.binary || f.outgrown {
		return change
	}
	if !f.hasLines(now) {
		change.Before, change.After = texts(f.Before, now)
		return change
	}
	since := patch.Compare(patch.DataOf(f.with(t.applied).After), patch.DataOf(now))
	back := patch.Diff{Old: since.New, New: f.diff.Old} // from the file as it is to Before
	change.Added, change.Removed = 0, 0
	next := 0
	for i, place := range f.spans(t.applied) {
		hunk, old := &change.Hunks[f.hunkID(i)-f.firstID], oldSpan(f.diff.Hunks[i])
		at, later := place.through(since.Hunks)
		at = span{max(at.start, next), max(at.end, next)} // one later edit may cover two hunks
		next = at.end
		hunk.NewStart, hunk.NewLines, hunk.OldStart = at.start+1, at.end-at.start, at.start+1+change.Removed-change.Added
		if hunk.Edited = len(later) > 0; hunk.State == thread.Reverted {
			continue
		}
		back.Hunks = append(back.Hunks, patch.Hunk{OldStart: at.start, OldEnd: at.start, NewStart: old.start, NewEnd: old.end})
		change.Removed += old.end - old.start
		for line := at.start; line < at.end; line++ {
			for len(later) > 0 && later[0].NewEnd <= line {
				later = later[1:]
			}
			if len(later) > 0 && later[0].NewStart <= line {
				hunk.LaterLines = append(hunk.LaterLines, line+1)
			} else {
				back.Hunks = append(back.Hunks, patch.Hunk{OldStart: line, OldEnd: line + 1})
				change.Added++
			}
		}
	}
	before := back.Apply(func(int) bool { return true })
	change.Before, change.After = texts(&machine.Content{Data: before}, &machine.Content{Data: []byte(strings.Join(since.New, ""))})
	return change
}
