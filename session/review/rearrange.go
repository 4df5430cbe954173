package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// A rearrangement is a change of layout that a revision asks a machine for.
type rearrangement struct {
	Origin
	machine.LayoutChange
	// shown has it named in the report if it is made.
	shown bool
}

// workable returns the mode that a folder has while files are put into it or taken out.
func workable(mode fs.FileMode) fs.FileMode {
	if mode == machine.AnyFolder {
		return mode
	}
	return mode | 0o700
}

// runWithLayout has reviseFiles revise the turn's files, and does the same to its layout.
// Each step goes by what is on the disk, so all of it can be repeated.
func (r *revision) runWithLayout(ctx context.Context, reviseFiles func()) {
	folders := r.turn.layout.changedFolders()
	r.openFolders(ctx, folders)
	r.removeFolders(ctx, folders)
	if r.action == redoing { // the files may have been changed at their new place
		r.moveAll(ctx, false)
	}
	reviseFiles()
	r.makeFolders(ctx, folders)
	r.moveAll(ctx, true)
	r.removeFolders(ctx, folders)
	if (r.rearranged || len(r.unmoved) > 0) && r.hasMisfits() { // a name may have come free
		reviseFiles()
		r.makeFolders(ctx, folders)
		r.removeFolders(ctx, folders)
	}
	r.closeFolders(ctx, folders)
	if r.rearranged {
		r.unrecorded = r.turn.ledger.remember(record{TurnID: r.turn.ID, Action: r.action, Note: r.layoutNote()})
	}
}

// openFolders gives folders their new modes before any file returns to them, and lets their owner work in them.
func (r *revision) openFolders(ctx context.Context, folders []*folder) {
	var plan []rearrangement
	for _, f := range folders {
		if from, to := f.modes(r.state); from != 0 && from != workable(cmp.Or(to, from)) {
			plan = append(plan, rearrangement{f.Origin, machine.LayoutChange{Path: f.path, Before: from, After: workable(cmp.Or(to, from))}, to != 0})
		}
	}
	r.rearrange(ctx, plan)
}

// closeFolders takes back the rights that openFolders and makeParents have added.
func (r *revision) closeFolders(ctx context.Context, folders []*folder) {
	folders = distinct(slices.Concat(folders, r.madeParents))
	slices.SortFunc(folders, func(a, b *folder) int { return cmp.Compare(b.path, a.path) })
	var plan []rearrangement
	for _, f := range folders {
		from, to := f.modes(r.state)
		if mode := cmp.Or(to, from); mode != 0 && mode != workable(mode) {
			plan = append(plan, rearrangement{f.Origin, machine.LayoutChange{Path: f.path, Before: workable(mode), After: mode}, from != 0 && to != 0})
		}
	}
	r.rearrange(ctx, plan)
}

// removeFolders removes those that should go, as far as they are empty.
func (r *revision) removeFolders(ctx context.Context, folders []*folder) {
	folders = distinct(slices.Concat(folders, r.madeParents))
	slices.SortFunc(folders, func(a, b *folder) int { return cmp.Compare(b.path, a.path) })
	var plan []rearrangement
	for _, f := range folders {
		if _, to := f.modes(r.state); to == 0 {
			plan = append(plan, rearrangement{f.Origin, machine.LayoutChange{Path: f.path, Before: machine.AnyFolder}, f.changed() && !f.implied})
		}
	}
	r.rearrange(ctx, plan)
}

// makeFolders makes those that should come, and that no file brings along.
func (r *revision) makeFolders(ctx context.Context, folders []*folder) {
	var plan []rearrangement
	for _, f := range folders {
		if from, _ := f.modes(r.state); from == 0 && !f.implied {
			plan = append(append(plan, r.parentsOf(f.Origin, f.path)...), r.making(f.Origin, f.path))
		}
	}
	r.rearrange(ctx, distinct(plan))
}

// parentsOf returns what makes the folders above path, should they be missing.
func (r *revision) parentsOf(origin Origin, path machine.Path) (plan []rearrangement) {
	for dir := path.Dir(); dir != "/" && dir != origin.ResolvedCwd.Dir(); dir = dir.Dir() {
		plan = append(plan, r.making(origin, dir))
	}
	slices.Reverse(plan)
	return plan
}

func (r *revision) making(origin Origin, dir machine.Path) rearrangement {
	mode, shown := machine.AnyFolder, false
	if f := r.turn.layout.folders[location{origin.EnvironmentID, dir}]; f != nil {
		from, to := f.modes(r.state)
		mode, shown = cmp.Or(to, from, mode), f.changed() && !f.implied && from == 0
	}
	return rearrangement{origin, machine.LayoutChange{Path: dir, After: workable(mode)}, shown}
}

// makeParents makes the folders that files are about to return to, with the modes that they had.
// A commit would give them the default mode, which may show a private file to others.
func (r *revision) makeParents(ctx context.Context, transitions []*transition) error {
	var plan []rearrangement
	for _, t := range transitions {
		for _, dir := range t.newDirs {
			plan = append(plan, r.making(t.Origin, dir))
		}
	}
	if !slices.ContainsFunc(plan, func(p rearrangement) bool { return p.After != machine.AnyFolder }) {
		return nil
	}
	plan = distinct(plan)
	slices.SortFunc(plan, func(a, b rearrangement) int { return cmp.Compare(a.Path, b.Path) })
	_, err := r.send(ctx, plan)
	return err
}

// moveAll makes the moves that are due. Unless final, one that fails will be tried again.
func (r *revision) moveAll(ctx context.Context, final bool) {
	moves := slices.Clone(r.turn.layout.moves)
	if r.action == undoing {
		slices.Reverse(moves)
	}
	for _, m := range moves {
		if r.turn.standing.movedBack[m.ID] == (r.action == undoing) {
			continue
		}
		if m.Swaps != nil {
			r.swapAll(ctx, m, final)
			continue
		}
		from, to := m.From, m.Path
		if r.action == undoing {
			from, to = to, from
		}
		if r.leftBelow(m) { // that file could not be found afterwards
			continue
		}
		change, forced := machine.LayoutChange{Path: to, From: from}, r.forced[thread.FileRef{EnvironmentID: m.EnvironmentID, URI: m.Known(from)}]
		// A file that the turn went on to edit is checked by its content, and is written anew with each revision.
		if !forced && !r.turn.standing.forced[m.ID] && !r.turn.editedAfter(m) {
			change.Identity = m.Identity
		}
		plan := append(r.parentsOf(m.Origin, to), rearrangement{m.Origin, change, true})
		outcomes := r.rearrange(ctx, plan)
		switch err := outcomes[len(plan)-1]; {
		case err == nil:
			r.turn.standing.movedBack[m.ID] = r.action == undoing
			r.unrecorded = r.turn.ledger.remember(record{TurnID: r.turn.ID, Action: r.action, Moved: m.ID, Forced: forced})
		case !final || r.unreached[m.EnvironmentID] != nil:
		case errors.Is(err, fs.ErrNotExist):
			m.cleared = nil
			r.unmoved = append(r.unmoved, m.gap(from, "it is no longer there, so it was not moved to "+m.Name(to)))
		case errors.Is(err, machine.ErrConflict):
			r.stick(m.Origin, from, fmt.Errorf("it has been replaced since the move, so it was not moved to %s", m.Name(to)))
		default:
			r.stick(m.Origin, from, fmt.Errorf("it could not be moved to %s (%w); clear the way, and %s again", m.Name(to), err, r.action))
		}
	}
}

// editedAfter reports whether the turn went on to edit the file that it had moved.
func (t *Turn) editedAfter(m *move) bool {
	return slices.ContainsFunc(t.trails, func(tr *trail) bool {
		return tr.EnvironmentID == m.EnvironmentID && tr.steps[0].OldPath == m.Path && !m.cleared[tr]
	})
}

// stick notes a change of layout that failed, and that may succeed once the user has seen to it.
func (r *revision) stick(origin Origin, path machine.Path, cause error) {
	r.stuck[location{origin.EnvironmentID, path}] = &obstacle{origin, path, cause}
}

func (r *revision) leftBelow(m *move) bool {
	for tr := range r.left {
		if tr.EnvironmentID == m.EnvironmentID && m.Path.Contains(tr.path()) && !m.cleared[tr] && r.action == undoing {
			return true
		}
	}
	return false
}

// awaitsMove reports whether a file's old place is still taken by something that an undo moves back.
func (r *revision) awaitsMove(tr *trail) bool {
	return r.action == undoing && slices.ContainsFunc(r.turn.layout.moves, func(m *move) bool {
		return m.cleared[tr] && !r.turn.standing.movedBack[m.ID]
	})
}

// rearrange sends a plan to its machines, and returns the outcome of each change.
func (r *revision) rearrange(ctx context.Context, plan []rearrangement) []error {
	outcomes := make([]error, len(plan))
	var origins []Origin
	for _, p := range plan {
		origins = append(origins, Origin{EnvironmentID: p.EnvironmentID, Fingerprint: p.Fingerprint})
	}
	for _, origin := range distinct(origins) {
		var own []rearrangement
		var indexes []int
		for i, p := range plan {
			if p.EnvironmentID == origin.EnvironmentID && p.Fingerprint == origin.Fingerprint {
				own, indexes = append(own, p), append(indexes, i)
			}
		}
		var results []error
		var err error
		if r.unreached[origin.EnvironmentID] == nil {
			results, err = r.send(ctx, own)
		}
		if err != nil {
			first := own[0]
			r.unreached[origin.EnvironmentID] = &obstacle{first.Origin, first.Path, err}
		}
		for n, i := range indexes {
			if lost := r.unreached[origin.EnvironmentID]; lost != nil {
				outcomes[i] = lost.cause
			} else {
				outcomes[i] = results[n]
			}
		}
	}
	return outcomes
}

// An obstacle is why the layout could not be revised at a path.
type obstacle struct {
	Origin
	path  machine.Path
	cause error
}

// send makes the changes of one machine, and notes which were made.
func (r *revision) send(ctx context.Context, plan []rearrangement) ([]error, error) {
	changes := make([]machine.LayoutChange, len(plan))
	for i, p := range plan {
		changes[i] = p.LayoutChange
	}
	outcomes, err := r.machines.Rearrange(ctx, plan[0].Origin, changes)
	if err != nil {
		return nil, err
	}
	for i, p := range plan {
		f := r.turn.layout.folders[location{p.EnvironmentID, p.Path}]
		isFolder := p.From == "" && p.Swap.Shelf == ""
		switch {
		case outcomes[i] == nil:
			r.rearranged = true
			delete(r.stuck, location{p.EnvironmentID, p.Path})
			if p.shown {
				r.shownLayout = append(r.shownLayout, p.label())
			}
			if f != nil && p.Before == 0 && isFolder {
				r.madeParents = append(r.madeParents, f)
			}
		case isFolder && !errors.Is(outcomes[i], machine.ErrConflict) && (p.Before != 0 || p.shown && errors.Is(outcomes[i], fs.ErrPermission)):
			r.stick(p.Origin, p.Path, fmt.Errorf("the folder could not be changed (%w)", outcomes[i]))
		}
	}
	return outcomes, nil
}

func (p rearrangement) label() string {
	if p.From != "" || p.Swap.Shelf != "" {
		return p.Name(p.Path) + " on " + p.EnvironmentID
	}
	return p.Name(p.Path) + "/ on " + p.EnvironmentID
}

// layoutNote tells the model what the user did to the layout.
func (r *revision) layoutNote() string {
	if len(r.shownLayout) == 0 {
		return ""
	}
	return "The user " + r.verb() + " what an earlier turn's commands did to " + sample(distinct(slices.Clone(r.shownLayout))) + ".\n"
}
