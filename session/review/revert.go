package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

// A revision gives some parts of a turn a new state, in their files and on record.
type revision struct {
	turn     *Turn
	machines Machines
	chosen   func(id int) bool
	state    thread.HunkState
	action   action // none for single hunks
	forced   map[thread.FileRef]bool

	changed   []thread.FileChange // as a transcript keeps them
	briefRoom int
	noted     int      // the bytes of notes for the model so far
	removed   []string // the labels of the files that commands had made
	unsaved   []string // the labels of those that were changed in a buffer
	left      map[*trail]error

	rearranged  bool
	shownLayout []string // labels
	madeParents []*folder
	unmoved     []thread.Gap // the moves of what has gone
	stuck       map[location]*obstacle
	unreached   map[string]*obstacle // by environment, with the first path that this concerned

	// unrecorded is why the ledger holds the outcome only in memory so far.
	unrecorded error
}

func (t *Turn) revise(machines Machines, chosen func(id int) bool, state thread.HunkState, action action) *revision {
	return &revision{
		turn: t, machines: machines, chosen: chosen, state: state, action: action, briefRoom: maxBrief,
		left: map[*trail]error{}, stuck: map[location]*obstacle{}, unreached: map[string]*obstacle{},
	}
}

// ErrStillEditing refuses a verdict on the hunks of a running turn.
var ErrStillEditing = thread.Errorf(thread.Busy, "that turn is still editing; wait for it, or interrupt it first")

// Resolve keeps or reverts hunks. Keeping a reverted one applies it again.
func (t *Turn) Resolve(ctx context.Context, machines Machines, ids []int, state thread.HunkState) error {
	if err := checkState(state); err != nil {
		return err
	}
	for _, id := range ids {
		if _, ok := t.marks[id]; !ok {
			return thread.Errorf(thread.NotFound, "turn %s has no hunk %d", t.ID, id)
		}
	}
	chosen := setOf(ids)
	t.noticeDiscards(ctx, machines)
	if state == thread.Kept {
		t.noticeEdits(ctx, machines, func(tr *trail) bool { return tr.any(chosen.has) })
	}
	return t.resolve(ctx, machines, chosen, state)
}

func checkState(state thread.HunkState) error {
	if state != thread.Kept && state != thread.Reverted {
		return thread.Errorf(thread.BadRequest, "state must be %q or %q", thread.Kept, thread.Reverted)
	}
	return nil
}

func (t *Turn) resolve(ctx context.Context, machines Machines, chosen idSet, state thread.HunkState) error {
	if len(chosen) == 0 {
		return nil
	}
	r := t.revise(machines, chosen.has, state, "")
	r.run(ctx, t.trails, false)
	if r.closeFolders(ctx, nil); len(r.left) > 0 {
		_, reasons := r.conflicts()
		return thread.Errorf(thread.Conflicted, "%s", strings.Join(reasons, "\n"))
	}
	return nil
}

// conflicts returns the files that were left as they are, and the first few in words.
func (r *revision) conflicts() (conflicts []thread.Conflict, reasons []string) {
	for _, tr := range r.turn.trails {
		if err := r.left[tr]; err != nil {
			conflicts = append(conflicts, thread.Conflict{EnvironmentID: tr.EnvironmentID, URI: tr.Known(tr.path()), Reason: err.Error()})
			reasons = append(reasons, fmt.Sprintf("%s was left as it is: %s.", tr.label(), err))
		}
	}
	add := func(o *obstacle) {
		conflicts = append(conflicts, thread.Conflict{EnvironmentID: o.EnvironmentID, URI: o.Known(o.path), Reason: o.cause.Error()})
		reasons = append(reasons, fmt.Sprintf("%s on %s was left as it is: %s.", o.Name(o.path), o.EnvironmentID, o.cause))
	}
	for _, id := range slices.Sorted(maps.Keys(r.unreached)) {
		if !slices.ContainsFunc(conflicts, func(c thread.Conflict) bool { return c.EnvironmentID == id }) {
			add(r.unreached[id])
		}
	}
	for _, o := range slices.SortedFunc(maps.Values(r.stuck), func(a, b *obstacle) int {
		return cmp.Or(cmp.Compare(a.EnvironmentID, b.EnvironmentID), cmp.Compare(a.path, b.path))
	}) {
		add(o)
	}
	const shown = 10
	if len(reasons) > shown {
		reasons = append(reasons[:shown], fmt.Sprintf("So were %d more files.", len(reasons)-shown))
	}
	return conflicts, reasons
}

// blocked reports whether a file was left for another reason than a doubt, which no second try would lift.
func (r *revision) blocked() bool {
	for tr := range r.left {
		if tr.doubt() == "" {
			return true
		}
	}
	return len(r.stuck)+len(r.unreached) > 0
}

func (r *revision) hasMisfits() bool { return slices.ContainsFunc(r.turn.trails, r.misfits) }

func (r *revision) misfits(tr *trail) bool {
	_, is := errors.AsType[misfit](r.left[tr])
	return is
}

func (r *revision) verb() string {
	if r.state == thread.Reverted {
		return "reverted"
	}
	return "restored"
}

func (r *revision) flips(id int) bool {
	return r.chosen(id) && r.turn.applied(id) == (r.state == thread.Reverted)
}

// run revises trails. With force, a file gets its new version whatever it holds now.
// One file may stand in the way of another, so those that did not fit get a new try while others succeed.
func (r *revision) run(ctx context.Context, trails []*trail, force bool) {
	trails = slices.DeleteFunc(slices.Clone(trails), func(tr *trail) bool { return !tr.any(r.chosen) })
	for count := -1; len(trails) != count; {
		count = len(trails)
		for _, batch := range batches(trails) {
			r.runBatch(ctx, batch, force)
		}
		trails = slices.DeleteFunc(trails, func(tr *trail) bool { return !r.misfits(tr) })
	}
}

// runBatch makes one commit, of the files that conflict with nothing.
func (r *revision) runBatch(ctx context.Context, batch []*trail, force bool) {
	var wanted, settled []*transition
	for _, tr := range batch {
		delete(r.left, tr)
		if !tr.any(r.flips) {
			settled = append(settled, &transition{trail: tr})
		} else if t, err := r.plan(tr, force); err != nil {
			r.left[tr] = err
		} else {
			wanted = append(wanted, t)
		}
	}
	possible := r.fit(ctx, wanted, force)
	if r.action == undoing {
		possible = r.keepDisplaced(possible, force)
	}
	if err := r.makeParents(ctx, possible); err != nil {
		r.leave(possible, err)
		possible = nil
	}
	done := r.commit(ctx, possible)
	for _, t := range done {
		r.changed = append(r.changed, abridge(t.file.describe(), &r.briefRoom))
		if t.file.Before == nil && t.steps[0].byCommand && r.action == undoing {
			r.removed = append(r.removed, t.label())
		}
		if t.inBuffer {
			r.unsaved = append(r.unsaved, t.label())
		}
	}
	r.record(batch[0].Origin, settled, done)
}

// plan returns what would revise a file that nobody else has touched.
func (r *revision) plan(tr *trail, force bool) (*transition, error) {
	if doubt := tr.doubt(); doubt != "" && r.action == undoing && !force {
		return nil, errors.New(doubt)
	} else if r.awaitsMove(tr) && !force {
		return nil, misfit{errors.New("something that the turn moved to its place has to go back first")}
	}
	f, _, err := tr.load()
	if err != nil {
		return nil, err
	}
	turn := r.turn
	from, to := f.with(turn.applied), f.with(func(id int) bool { return turn.applied(id) != r.flips(id) })
	t := &transition{trail: tr, file: f, edits: patch.Set{{OldPath: from.NewPath, Before: from.After, NewPath: to.NewPath, After: to.After}}}
	if displaced := turn.standing.displaced[tr.hunks[0].file()]; r.action == redoing && displaced != nil {
		t.edits = nil
		for _, stored := range displaced {
			edit, err := step{storedEdit: stored, read: turn.ledger.versions.read}.load()
			if err != nil {
				return nil, err
			}
			t.edits = append(t.edits, edit.Inverse())
		}
	} else if f.outgrown && r.state != thread.Reverted {
		return nil, errors.New("the version that the command left was not kept")
	}
	return t, nil
}

// keepDisplaced stores what an undo is about to replace, where that is not what the turn left.
// A file is overwritten only once that is safe. A merge loses nothing, and so needs no room on the disk.
func (r *revision) keepDisplaced(possible []*transition, force bool) []*transition {
	var set patch.Set
	var displacing []*transition
	for _, t := range possible {
		if t.foundChanged {
			set, displacing = append(set, t.edits...), append(displacing, t)
		} else if len(t.edits) == 0 {
			t.displaced = r.turn.standing.displacing[t.hunks[0].file()]
		}
	}
	if len(set) == 0 {
		return possible
	}
	err := r.turn.ledger.keep(set, func(edits []storedEdit) error {
		intent := record{TurnID: r.turn.ID}
		for _, t := range displacing {
			intent.Displaced, edits = append(intent.Displaced, displacement{t.hunks[0].file(), edits[:len(t.edits)]}), edits[len(t.edits):]
		}
		if err := r.turn.ledger.append(intent); err != nil {
			return err
		}
		for i, t := range displacing {
			t.displaced = intent.Displaced[i].Edits
		}
		return nil
	})
	if err != nil && force {
		r.leave(possible, fmt.Errorf("its present version could not be saved for a redo: %w", err))
		return nil
	}
	return possible
}

func (r *revision) leave(transitions []*transition, reason error) {
	for _, t := range transitions {
		r.left[t.trail] = reason
	}
}

// record stores the new state of one machine's files.
func (r *revision) record(origin Origin, settled, done []*transition) {
	entry := record{TurnID: r.turn.ID, State: r.state, Action: r.action, Note: r.note(done)}
	for _, t := range slices.Concat(settled, done) {
		for i, hunk := range t.hunks {
			id := t.firstID + i
			if !r.chosen(id) || r.turn.marks[id].state == r.state {
				continue
			}
			r.turn.marks[id] = mark{state: r.state}
			if entry.Hunks = append(entry.Hunks, hunk); t.inBuffer && r.state == thread.Reverted {
				entry.Unsaved = append(entry.Unsaved, hunk)
			}
		}
		if t.displaced != nil {
			entry.Displaced = append(entry.Displaced, displacement{t.hunks[0].file(), t.displaced})
		}
		if r.state == thread.Reverted && len(t.newDirs) > 0 {
			entry.Origin, entry.Remade = origin, append(entry.Remade, t.newDirs...)
		}
	}
	if entry.Remade = distinct(entry.Remade); len(entry.Hunks) > 0 {
		r.unrecorded = r.turn.ledger.remember(entry)
	}
}

// note tells the model what the user did to its edits.
func (r *revision) note(done []*transition) string {
	const longest, enough = 4 << 10, 16 << 10
	if r.noted > enough {
		return ""
	}
	verb := r.verb()
	var text strings.Builder
	for _, t := range done {
		if !t.any(func(id int) bool { return !r.flips(id) }) {
			fmt.Fprintf(&text, "The user %s an earlier turn's edits of %s.\n", verb, t.label())
			continue
		}
		fmt.Fprintf(&text, "The user %s these of your edits of %s:\n", verb, t.label())
		for _, hunk := range t.file.describe().Hunks {
			if r.flips(hunk.ID) {
				text.WriteString(hunk.Diff)
			}
		}
	}
	note := termtext.Shorten(text.String(), longest)
	if r.noted += len(note); r.noted > enough {
		note += "More files may have been " + verb + " too.\n"
	}
	return strings.ToValidUTF8(note, "\ufffd")
}

// noticeDiscards takes hunks for applied again if their revert reached only a buffer, and that has been thrown away.
// So it does if the user has taken back their revert of a single hunk.
func (t *Turn) noticeDiscards(ctx context.Context, machines Machines) {
	defer t.noticeEdits(ctx, machines, func(tr *trail) bool {
		return tr.any(func(id int) bool { return !t.applied(id) && !t.marks[id].byUndo })
	})
	for _, tr := range t.trails {
		inBuffer := func(id int) bool { return t.marks[id].unsaved }
		if !tr.any(inBuffer) {
			continue
		}
		f, _, err := tr.load()
		if err != nil {
			continue
		}
		from, to := f.with(func(id int) bool { return t.applied(id) || inBuffer(id) }), f.with(t.applied)
		found, err := machines.Read(ctx, tr.Origin, []machine.Path{from.Path()})
		if err != nil {
			continue
		}
		revert := patch.Edit{OldPath: from.NewPath, Before: from.After, NewPath: to.NewPath, After: to.After}
		if again, err := rebase(revert, map[machine.Path]machine.File{from.Path(): found[0]}); err == nil && len(again) > 0 {
			for _, id := range f.ids() {
				if inBuffer(id) {
					t.marks[id] = mark{}
				}
			}
		}
	}
}
