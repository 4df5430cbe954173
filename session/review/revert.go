package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

var (
	errEditedSince = errors.New("the same lines have been edited since")
	errTangled     = errors.New("something else changed the agent's lines during the turn; revert its hunks one by one")
	errTaken       = errors.New("another file has taken its old name")
)

// An outcome is what became of the files that the user wanted changed.
type outcome struct {
	changed   []*file
	unsaved   []string // the labels of those that were changed in a buffer
	conflicts []thread.Conflict
	reasons   []string // the conflicts, for a person
	// unrecorded is why the ledger holds the outcome only in memory so far.
	unrecorded error
}

func (o *outcome) leave(f *file, reason error) {
	o.conflicts = append(o.conflicts, thread.Conflict{EnvironmentID: f.EnvironmentID, URI: f.Known(f.Path()), Reason: reason.Error()})
	o.reasons = append(o.reasons, fmt.Sprintf("%s was left as it is: %s.", f.label(), reason))
}

func (f *file) label() string { return f.Name(f.Path()) + " on " + f.EnvironmentID }

// Resolve keeps or reverts hunks. Keeping a reverted one applies it again.
func (t *Turn) Resolve(ctx context.Context, machines Machines, ids []int, state thread.HunkState) error {
	if state != thread.Kept && state != thread.Reverted {
		return thread.Errorf(thread.BadRequest, "state must be %q or %q", thread.Kept, thread.Reverted)
	}
	for _, id := range ids {
		if _, ok := t.states[id]; !ok {
			return thread.Errorf(thread.NotFound, "turn %s has no hunk %d", t.ID, id)
		}
	}
	if result := t.resolve(ctx, machines, t.files, setOf(ids).has, state); len(result.reasons) > 0 {
		return thread.Errorf(thread.Conflicted, "%s", strings.Join(result.reasons, "\n"))
	}
	return nil
}

// Undo reverts all that it can.
func (t *Turn) Undo(ctx context.Context, machines Machines) thread.Undo {
	var tangled outcome
	files := slices.DeleteFunc(slices.Clone(t.files), func(f *file) bool {
		if t.tangled[f] && slices.ContainsFunc(f.ids(), t.applied) {
			tangled.leave(f, errTangled)
		}
		return t.tangled[f]
	})
	result := t.resolve(ctx, machines, files, func(int) bool { return true }, thread.Reverted)

	undo := thread.Undo{TurnID: t.ID, Conflicts: slices.Concat(result.conflicts, tangled.conflicts), Commands: t.commands}
	var labels []string
	for _, f := range result.changed {
		undo.Reverted, labels = append(undo.Reverted, f.describe()), append(labels, f.label())
	}
	undo.Reverted = Brief(undo.Reverted)
	lines := []string{"Nothing was reverted."}
	if len(labels) > 0 {
		lines[0] = "Reverted " + sample(labels) + "."
	}
	if len(result.unsaved) > 0 {
		lines = append(lines, "Reverted only in the editor, and not yet saved: "+sample(result.unsaved)+".")
	}
	lines = slices.Concat(lines, result.reasons, tangled.reasons)
	if len(t.commands) > 0 {
		quoted := make([]string, len(t.commands))
		for i, command := range t.commands {
			quoted[i] = fmt.Sprintf("%q", patch.Clip(command, 60))
		}
		lines = append(lines, "Undo does not cover what commands did, and this turn ran "+sample(quoted)+".")
	}
	if result.unrecorded != nil {
		lines = append(lines, fmt.Sprintf("The record of this undo could not be saved yet (%s). If the sidecar stops first, the turn will be offered for undo again.", result.unrecorded))
	}
	undo.Summary = strings.Join(lines, "\n")
	return undo
}

func sample(items []string) string {
	const shown = 5
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

// A transition is an edit that gives some of a file's parts a new state.
type transition struct {
	file *file
	patch.Edit
	inBuffer bool
}

// resolve gives the chosen parts of files a state, with one commit for each machine.
func (t *Turn) resolve(ctx context.Context, machines Machines, files []*file, chosen func(id int) bool, state thread.HunkState) (result outcome) {
	flips := func(id int) bool { return chosen(id) && t.applied(id) != (state == thread.Kept) }
	for _, group := range byMachine(files) {
		var wanted []transition
		var settled []*file
		for _, f := range group {
			if !slices.ContainsFunc(f.ids(), flips) {
				settled = append(settled, f)
				continue
			}
			from, to := f.with(t.applied), f.with(func(id int) bool { return t.applied(id) != flips(id) })
			edit := patch.Edit{OldPath: from.NewPath, Before: from.After, NewPath: to.NewPath, After: to.After}
			for dir := edit.OldPath.Dir(); edit.OldPath != edit.NewPath && dir != "/" && t.madeDirs[location{f.EnvironmentID, dir}]; dir = dir.Dir() {
				edit.OldDirs++
			}
			wanted = append(wanted, transition{file: f, Edit: edit})
		}
		changed := carryOut(ctx, machines, wanted, &result)
		result.changed = append(result.changed, changed...)

		r := record{TurnID: t.ID, State: state, Note: note(changed, flips, state)}
		for _, f := range slices.Concat(settled, changed) {
			for _, id := range f.ids() {
				if chosen(id) && t.states[id] != state {
					r.Hunks, t.states[id] = append(r.Hunks, f.stored(id)), state
				}
			}
		}
		if len(r.Hunks) > 0 {
			result.unrecorded = t.ledger.remember(r)
		}
	}
	return result
}

// note tells the model what the user did to its edits.
func note(files []*file, flipped func(id int) bool, state thread.HunkState) string {
	const longest = 4 << 10
	var text strings.Builder
	for _, f := range files {
		verb := map[thread.HunkState]string{thread.Reverted: "reverted", thread.Kept: "restored"}[state]
		if !slices.ContainsFunc(f.ids(), func(id int) bool { return !flipped(id) }) {
			fmt.Fprintf(&text, "The user %s an earlier turn's edits of %s.\n", verb, f.label())
			continue
		}
		fmt.Fprintf(&text, "The user %s these of your edits of %s:\n", verb, f.label())
		for _, hunk := range f.describe().Hunks {
			if flipped(hunk.ID) {
				text.WriteString(hunk.Diff)
			}
		}
	}
	return strings.ToValidUTF8(termtext.Shorten(text.String(), longest), "\ufffd")
}

// carryOut commits those transitions of one machine that conflict with nothing, and returns their files.
func carryOut(ctx context.Context, machines Machines, wanted []transition, result *outcome) (changed []*file) {
	if len(wanted) == 0 {
		return nil
	}
	origin := wanted[0].file.Origin
	possible, err := fit(ctx, machines, wanted, result)
	var set patch.Set
	for _, t := range possible {
		if t.Path() != "" {
			set = append(set, t.Edit)
		}
	}
	if err == nil && len(set) > 0 {
		err = machines.Commit(ctx, origin, set)
	}
	for _, t := range possible {
		if err != nil {
			result.leave(t.file, err)
			continue
		}
		if changed = append(changed, t.file); t.inBuffer {
			result.unsaved = append(result.unsaved, t.file.label())
		}
	}
	return changed
}

// fit adapts transitions to the files as they are now, and drops those that conflict.
func fit(ctx context.Context, machines Machines, wanted []transition, result *outcome) (possible []transition, err error) {
	var paths []machine.Path
	for _, t := range wanted {
		paths = append(paths, patch.Set{t.Edit}.Paths()...)
	}
	files, err := machines.Read(ctx, wanted[0].file.Origin, paths)
	if err != nil {
		return wanted, err
	}
	now := map[machine.Path]machine.File{}
	for _, file := range files {
		now[file.Path] = file
	}
	vacated := map[machine.Path]bool{}
	for _, t := range wanted {
		if t.Edit, err = rebase(t.Edit, now); err != nil {
			result.leave(t.file, err)
			continue
		}
		t.inBuffer = now[t.OldPath].Unsaved
		possible = append(possible, t)
		vacated[t.OldPath] = vacated[t.OldPath] || t.OldPath != t.NewPath
	}
	// A file that stays may hold a name that another needs, and so on.
	for count := -1; count != len(possible); {
		count = len(possible)
		claimed := map[machine.Path]bool{}
		possible = slices.DeleteFunc(possible, func(t transition) bool {
			if t.NewPath == "" || t.NewPath == t.OldPath {
				return false
			}
			occupant, err := now[t.NewPath].Content()
			if !claimed[t.NewPath] && (vacated[cmp.Or(now[t.NewPath].AliasOf, t.NewPath)] || occupant == nil && err == nil) {
				claimed[t.NewPath] = true
				return false
			}
			result.leave(t.file, errTaken)
			delete(vacated, t.OldPath)
			return true
		})
	}
	return possible, nil
}

// rebase makes edit start from the file as it is now, and keep what others have
// changed. If there is nothing left to do, it returns the zero Edit.
func rebase(edit patch.Edit, files map[machine.Path]machine.File) (patch.Edit, error) {
	var now *machine.Content
	var err error
	if edit.OldPath != "" && files[edit.OldPath].AliasOf == "" {
		if now, err = files[edit.OldPath].Content(); err != nil {
			return edit, err
		}
	}
	if now == nil {
		if edit.After == nil {
			return patch.Edit{}, nil
		}
		if there, err := files[edit.NewPath].Content(); err == nil && there.Sum() == edit.After.Sum() && files[edit.NewPath].AliasOf == "" {
			return patch.Edit{}, nil
		}
	}
	switch {
	case now.Sum() == edit.Before.Sum():
	case now == nil:
		return edit, errors.New("it has been deleted or moved since")
	case edit.After == nil || now.Link || edit.Before.Link || edit.After.Link:
		return edit, errors.New("it has been edited since")
	default:
		merged, clean := patch.Merge(edit.Before.Data, now.Data, edit.After.Data)
		if !clean {
			return edit, errEditedSince
		}
		edit.Before, edit.After = now, &machine.Content{Data: merged, Mode: now.Mode}
	}
	if files[edit.OldPath].Unsaved && edit.OldPath != edit.NewPath {
		return edit, errors.New("it has unsaved changes in the editor")
	}
	return edit, nil
}
