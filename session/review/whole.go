package review

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"io/fs"
	"math"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// A Whole is what is left of the edits of all turns, as if one had made them.
// Its hunks have no state of their own: each stands for some parts of those turns.
type Whole struct {
	net     *Turn
	turns   []*Turn        // the oldest first
	origins map[int][]part // by the id of a part of net
}

// A part is one of a turn's.
type part struct {
	turn *Turn
	id   int
}

func (p part) state() thread.HunkState { return p.turn.marks[p.id].state }

// A source is the turn's file that a step of a Whole stands for.
type source struct {
	turn  *Turn
	trail *trail
	shown func(id int) bool
}

// WholeThread joins all turns. With undecided, the hunks that the user has kept are left out too.
func (l *Ledger) WholeThread(ctx context.Context, machines Machines, undecided bool) (*Whole, error) {
	ids, err := l.Turns()
	if err != nil {
		return nil, err
	}
	net := &Turn{ledger: l, marks: map[int]mark{}}
	w := &Whole{net: net, origins: map[int][]part{}}
	var files tracker
	for _, id := range slices.Backward(ids) {
		t, err := l.Turn(id)
		if err != nil {
			return nil, err
		}
		t.noticeDiscards(ctx, machines)
		w.turns = append(w.turns, t)
		net.gaps, net.rearranged = append(net.gaps, t.gaps...), append(net.rearranged, t.rearranged...)
		if err := t.addTo(&files, undecided); err != nil {
			return nil, err
		}
	}
	net.gaps = distinct(net.gaps)
	trails, err := files.numbered()
	if err != nil {
		return nil, err
	}
	next := 1
	for _, tr := range trails {
		tr.firstID = next
		if err := w.trace(tr); err != nil {
			return nil, err
		}
		next += len(tr.hunks)
	}
	net.trails = trails
	return w, nil
}

// addTo has files follow what is left of the turn.
func (t *Turn) addTo(files *tracker, undecided bool) error {
	shown := func(id int) bool { return t.applied(id) && (!undecided || t.marks[id].state != thread.Kept) }
	origins, steps := []Origin{}, map[string][]step{} // by machine
	for _, tr := range t.trails {
		if !tr.any(shown) {
			continue
		}
		left, err := (&source{t, tr, shown}).step()
		if err != nil {
			return err
		}
		if steps[tr.EnvironmentID] = append(steps[tr.EnvironmentID], left); len(steps[tr.EnvironmentID]) == 1 {
			origins = append(origins, tr.Origin)
		}
	}
	for _, origin := range origins {
		files.follow(origin, steps[origin.EnvironmentID])
	}
	// A change that was brought back from a worktree counts once, in the user's own folder.
	broughtBack := map[location]bool{}
	for _, tr := range t.trails {
		if tr.Worktree != "" && tr.any(t.applied) {
			broughtBack[location{tr.EnvironmentID, tr.Worktree.Resolve(tr.Name(tr.path()))}] = true
		}
	}
	files.forget(broughtBack)
	return nil
}

// forget drops the edits so far of the files at these places.
func (k *tracker) forget(places map[location]bool) {
	dropped := map[*trail]bool{}
	for place := range places {
		dropped[k.at[place]] = true
		delete(k.at, place)
	}
	if len(dropped) > 0 {
		k.trails = slices.DeleteFunc(k.trails, func(tr *trail) bool { return dropped[tr] })
	}
}

// edit returns the file, and the edit that only its shown parts make.
func (s *source) edit() (*file, patch.Edit, error) {
	f, _, err := s.trail.load()
	if err != nil {
		return nil, patch.Edit{}, err
	}
	from, edit := f.with(func(id int) bool { return s.turn.applied(id) && !s.shown(id) }), f.with(s.turn.applied)
	edit.OldPath, edit.Before = from.NewPath, from.After
	return f, edit, nil
}

func (s *source) step() (step, error) {
	f, edit, err := s.edit()
	if err != nil {
		return step{}, err
	}
	stored := storedEditOf(edit)
	stored.Doubt, stored.Outgrown = s.trail.doubt(), f.outgrown
	return step{storedEdit: stored, source: s, read: func(sum machine.Sum, mode fs.FileMode) (*machine.Content, error) {
		_, edit, err := s.edit()
		if err != nil || sum == "" {
			return nil, err
		}
		content := *cmp.Or(edit.After, edit.Before)
		if sum == stored.Before {
			content = *edit.Before
		}
		if !content.Link {
			content.Mode = mode
		}
		return &content, nil
	}}, nil
}

// A tangle is some lines of a file's last version, with the hunks and the turns' parts that lie in them.
type tangle struct {
	span
	hunks []patch.Hunk
	parts []part
}

// trace finds the parts that each hunk of a file stands for. Hunks that
// share a part become one, since neither could be reverted without the other.
func (w *Whole) trace(tr *trail) error {
	f, _, err := tr.load()
	if err != nil {
		return err
	}
	tangles, lineless, err := partsIn(tr, f)
	if err != nil {
		return err
	}
	if f.indivisible() || len(f.diff.Hunks) == 0 {
		for _, t := range tangles {
			lineless = append(lineless, t.parts...)
		}
		w.link(f.firstID, lineless)
		return nil
	}
	if f.firstHunk() == 1 {
		w.link(f.firstID, lineless)
	}
	for _, h := range f.diff.Hunks {
		tangles = append(tangles, tangle{span: newSpan(h), hunks: []patch.Hunk{h}})
	}
	for _, t := range joined(tangles) {
		if len(t.hunks) > 0 {
			first, last := t.hunks[0], t.hunks[len(t.hunks)-1]
			w.link(f.hunkID(len(tr.cut)), t.parts)
			tr.cut = append(tr.cut, patch.Hunk{OldStart: first.OldStart, OldEnd: last.OldEnd, NewStart: first.NewStart, NewEnd: last.NewEnd})
		}
	}
	tr.hunks = tr.hunks[:f.firstHunk()+len(tr.cut)]
	return nil
}

// partsIn places the shown parts of a trail's steps in its last version. Moves and modes have no lines.
func partsIn(tr *trail, net *file) (placed []tangle, lineless []part, _ error) {
	for _, s := range tr.steps {
		f, edit, err := s.source.edit()
		if err != nil {
			return nil, nil, err
		}
		turn, shown := s.source.turn, s.source.shown
		if f.indivisible() {
			placed = append(placed, tangle{span: span{-1, math.MaxInt}, parts: []part{{turn, f.firstID}}})
			continue
		}
		if f.firstHunk() == 1 && shown(f.firstID) {
			lineless = append(lineless, part{turn, f.firstID})
		}
		later := patch.Compare(edit.After.Data, patch.DataOf(net.After)).Hunks
		for i, place := range f.spans(turn.applied) {
			if id := f.hunkID(i); shown(id) {
				at, _ := place.through(later)
				placed = append(placed, tangle{span: at, parts: []part{{turn, id}}})
			}
		}
	}
	return placed, lineless, nil
}

// joined merges the tangles that meet. Among lines that repeat, two diffs may put one change
// in different places, so a hunk without a part also takes a neighbour without a hunk.
func joined(tangles []tangle) []tangle {
	slices.SortStableFunc(tangles, func(a, b tangle) int { return cmp.Or(a.start-b.start, cmp.Compare(a.end, b.end)) })
	merge := func(tangles []tangle, belong func(a, b tangle) bool) (merged []tangle) {
		for _, t := range tangles {
			if len(merged) == 0 || !belong(merged[len(merged)-1], t) {
				merged = append(merged, t)
				continue
			}
			last := &merged[len(merged)-1]
			last.end, last.hunks, last.parts = max(last.end, t.end), append(last.hunks, t.hunks...), append(last.parts, t.parts...)
		}
		return merged
	}
	tangles = merge(tangles, func(a, b tangle) bool {
		return b.start < a.end || b.start == a.end && (a.start == a.end || b.start == b.end)
	})
	return merge(tangles, func(a, b tangle) bool {
		return len(a.parts)+len(b.hunks) == 0 || len(a.hunks)+len(b.parts) == 0
	})
}

func (w *Whole) link(id int, parts []part) {
	w.origins[id] = parts
	if len(parts) > 0 && !slices.ContainsFunc(parts, func(p part) bool { return p.state() != thread.Kept }) {
		w.net.marks[id] = mark{state: thread.Kept}
	}
}

// publicID names a hunk by what it stands for, so that an id from an earlier review never means another hunk.
func (w *Whole) publicID(id int) int {
	hash := fnv.New64a()
	for _, p := range w.origins[id] {
		_, _ = fmt.Fprintln(hash, p.turn.ID, p.id)
	}
	if len(w.origins[id]) == 0 {
		return id
	}
	return int(hash.Sum64() % 1e13) // any client's numbers hold that exactly
}

// Review is that of a Turn.
func (w *Whole) Review(ctx context.Context, machines Machines) (thread.Review, error) {
	review, err := w.net.Review(ctx, machines)
	for _, change := range review.Changes {
		for i := range change.Hunks {
			change.Hunks[i].ID = w.publicID(change.Hunks[i].ID)
		}
	}
	return review, err
}

// Resolve keeps or reverts hunks, in the turns that they come from. The turn with the id running must not be one of those.
func (w *Whole) Resolve(ctx context.Context, machines Machines, ids []int, state thread.HunkState, running string) error {
	if err := checkState(state); err != nil {
		return err
	}
	known, chosen := map[int]int{}, idSet{}
	for id := range w.origins {
		known[w.publicID(id)] = id
	}
	for _, public := range ids {
		id := known[public]
		switch parts := w.origins[id]; {
		case len(parts) == 0:
			return thread.Errorf(thread.NotFound, "the thread has no such hunk any more; review it again, or review the hunk's own turn")
		case slices.ContainsFunc(parts, func(p part) bool { return p.turn.ID == running }):
			return ErrStillEditing
		}
		chosen[id] = true
	}
	w.net.noticeEdits(ctx, machines, func(tr *trail) bool { return tr.any(chosen.has) })
	byTurn, gone := map[*Turn]idSet{}, map[*Turn]idSet{}
	for _, t := range w.turns {
		byTurn[t], gone[t] = idSet{}, idSet{}
	}
	for id := range chosen {
		for _, p := range w.origins[id] {
			byTurn[p.turn][p.id], gone[p.turn][p.id] = true, !w.net.applied(id)
		}
	}
	turns := slices.Clone(w.turns)
	if state == thread.Reverted {
		slices.Reverse(turns)
	}
	for _, t := range turns {
		for id, isGone := range gone[t] {
			if isGone && state == thread.Kept { // so that it is applied again
				t.marks[id] = mark{state: thread.Reverted}
			}
		}
		if err := t.resolve(ctx, machines, byTurn[t], state); err != nil {
			return err
		}
	}
	return nil
}
