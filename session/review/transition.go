package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

var (
	errEditedSince = errors.New("the same lines have been edited since")
	errTaken       = errors.New("another file has taken its old name")
	errUnsaved     = errors.New("it has unsaved changes in the editor")
)

// A misfit is a conflict with the files as they are.
type misfit struct{ error }

// A transition is the edits that give some of a file's parts a new state.
type transition struct {
	*trail
	file  *file
	edits patch.Set

	// These are known once it has been fitted to the files as they are.
	foundChanged bool
	inBuffer     bool
	newDirs      []machine.Path
	displaced    []storedEdit
}

// fit adapts the transitions of one machine to the files as they are now, and drops those that conflict.
func (r *revision) fit(ctx context.Context, wanted []*transition, force bool) (possible []*transition) {
	if len(wanted) == 0 {
		return nil
	}
	var paths []machine.Path
	for _, t := range wanted {
		paths = append(paths, t.edits.Paths()...)
		for _, e := range t.edits {
			paths = append(paths, t.foldersFor(e)...)
		}
	}
	paths = distinct(paths)
	now, err := r.read(ctx, wanted[0].Origin, paths)
	if err == nil && r.clearFolders(ctx, wanted, now) {
		now, err = r.read(ctx, wanted[0].Origin, paths)
	}
	if err != nil {
		r.leave(wanted, err)
		return nil
	}
	adapt := rebase
	if force {
		adapt = overwrite
	}
	for _, t := range wanted {
		if err := t.adapt(adapt, now); err != nil {
			r.left[t.trail] = misfit{err}
		} else {
			possible = append(possible, t)
		}
	}
	// A file that stays may hold a name that another needs, and so on.
	for count := -1; count != len(possible); {
		count, possible = len(possible), r.dropNameless(possible, now)
	}
	for _, t := range possible {
		r.planFolders(t, now)
	}
	return possible
}

func (r *revision) read(ctx context.Context, origin Origin, paths []machine.Path) (map[machine.Path]machine.File, error) {
	files, err := r.machines.Read(ctx, origin, paths)
	byPath := map[machine.Path]machine.File{}
	for _, file := range files {
		byPath[file.Path] = file
	}
	return byPath, err
}

// clearFolders removes the empty folders that stand where files are to come back, and reports whether it tried.
func (r *revision) clearFolders(ctx context.Context, wanted []*transition, now map[machine.Path]machine.File) bool {
	var set patch.Set
	for _, t := range wanted {
		for _, e := range t.edits {
			if there := now[e.NewPath]; e.OldPath != e.NewPath && there.Kind == machine.Directory && there.Resolved == e.NewPath {
				// A commit removes a folder only along with a file, which need not exist.
				set = append(set, patch.Edit{OldPath: e.NewPath.Resolve(".agent-sidecar-none"), OldDirs: 1})
			}
		}
	}
	return len(set) > 0 && r.machines.Commit(ctx, wanted[0].Origin, set) == nil
}

// foldersFor returns the folders below the cwd that an edit needs for a file's new name.
func (t *transition) foldersFor(e patch.Edit) (dirs []machine.Path) {
	if e.NewPath == "" || e.NewPath == e.OldPath {
		return nil
	}
	for dir := e.NewPath.Dir(); dir != t.ResolvedCwd.Dir() && dir != "/"; dir = dir.Dir() {
		dirs = append(dirs, dir)
	}
	return dirs
}

func (t *transition) adapt(how func(patch.Edit, map[machine.Path]machine.File) (patch.Set, error), now map[machine.Path]machine.File) error {
	var adapted patch.Set
	for _, planned := range t.edits {
		edits, err := how(planned, now)
		if err != nil {
			return err
		}
		for _, e := range edits {
			unsaved := now[e.OldPath].Unsaved
			if unsaved && (e.OldPath != e.NewPath || e.After.Link || modeOf(e.Before) != modeOf(e.After)) {
				return errUnsaved
			}
			t.inBuffer = t.inBuffer || unsaved
			t.foundChanged = t.foundChanged || len(edits) > 1 || e.Before.Sum() != planned.Before.Sum() || modeOf(e.Before) != modeOf(planned.Before)
		}
		adapted = append(adapted, edits...)
	}
	t.edits = adapted
	return nil
}

// dropNameless leaves the files whose new name is not free, and will not be freed by the others.
func (r *revision) dropNameless(possible []*transition, now map[machine.Path]machine.File) []*transition {
	vacated, read, claimed := map[machine.Path]bool{}, map[machine.Path]bool{}, map[machine.Path]bool{}
	for _, t := range possible {
		for _, e := range t.edits {
			vacated[e.OldPath] = vacated[e.OldPath] || e.OldPath != e.NewPath
		}
	}
	claim := func(t *transition, e patch.Edit) bool {
		if e.OldPath != "" && read[e.OldPath] {
			return false
		}
		if read[e.OldPath] = true; e.NewPath == "" || e.NewPath == e.OldPath {
			return true
		}
		occupant, err := now[e.NewPath].Content()
		free := !claimed[e.NewPath] && (vacated[cmp.Or(now[e.NewPath].AliasOf, e.NewPath)] || occupant == nil && err == nil)
		claimed[e.NewPath] = true
		return free && !slices.ContainsFunc(t.foldersFor(e), func(dir machine.Path) bool {
			return now[dir].Link != nil || now[dir].Kind == machine.Regular || now[dir].Kind == machine.Special
		})
	}
	return slices.DeleteFunc(possible, func(t *transition) bool {
		taken := slices.ContainsFunc(t.edits, func(e patch.Edit) bool { return !claim(t, e) })
		if taken {
			r.left[t.trail] = misfit{errTaken}
		}
		return taken
	})
}

// planFolders has a file that goes take along the folders that came with it, and notes those that one needs.
func (r *revision) planFolders(t *transition, now map[machine.Path]machine.File) {
	made := r.turn.madeDirs
	if r.state != thread.Reverted {
		made = r.turn.standing.remadeDirs
	}
	for i := range t.edits {
		e := &t.edits[i]
		if e.OldPath != "" && e.OldPath != e.NewPath {
			for dir := e.OldPath.Dir(); dir != "/" && made[location{t.EnvironmentID, dir}] && !r.keeps(t.Origin, dir); dir = dir.Dir() {
				e.OldDirs++
			}
		}
		for _, dir := range t.foldersFor(*e) {
			if now[dir].Kind == machine.Missing {
				t.newDirs = append(t.newDirs, dir)
			}
		}
	}
}

// keeps reports whether a folder is known to belong to the state that the revision leads to.
func (r *revision) keeps(origin Origin, dir machine.Path) bool {
	f := r.turn.layout.folders[location{origin.EnvironmentID, dir}]
	if f == nil || !f.byCommand {
		return false
	}
	_, to := f.modes(r.state)
	return to != 0
}

// commit returns the transitions that it has made. A file that may not be written holds up no other.
func (r *revision) commit(ctx context.Context, transitions []*transition) []*transition {
	var set patch.Set
	for _, t := range transitions {
		set = append(set, t.edits...)
	}
	if len(set) == 0 {
		return transitions
	}
	switch err := r.machines.Commit(ctx, transitions[0].Origin, set); {
	case err == nil:
		return transitions
	case errors.Is(err, fs.ErrPermission) && len(transitions) > 1:
		half := len(transitions) / 2
		return slices.Concat(r.commit(ctx, transitions[:half]), r.commit(ctx, transitions[half:]))
	default:
		r.leave(transitions, err)
		return nil
	}
}

// contentAt is nil for "", and for a name that only leads to another file of the same read.
func contentAt(path machine.Path, files map[machine.Path]machine.File) (*machine.Content, error) {
	if path == "" || files[path].AliasOf != "" {
		return nil, nil
	}
	return files[path].Content()
}

// rebase makes edit start from the file as it is now, and keep what others have
// changed. It returns no edit if there is nothing left to do.
func rebase(edit patch.Edit, files map[machine.Path]machine.File) (patch.Set, error) {
	now, err := contentAt(edit.OldPath, files)
	if err != nil {
		return nil, err
	}
	if now == nil {
		if there, err := contentAt(edit.NewPath, files); err == nil && there.Sum() == edit.After.Sum() {
			return nil, nil
		}
	}
	after := edit.After
	switch sum := now.Sum(); {
	case sum == edit.Before.Sum():
	case now == nil:
		return nil, errors.New("it has been deleted or moved since")
	case sum == after.Sum():
	case after == nil || now.Link || edit.Before.Link || after.Link:
		return nil, errors.New("it has been edited since")
	default:
		merged, clean := patch.Merge(edit.Before.Data, now.Data, after.Data)
		if !clean {
			return nil, errEditedSince
		}
		after = &machine.Content{Data: merged, Mode: after.Mode}
	}
	// A chmod by someone else stands.
	if expected := modeOf(edit.Before); modeOf(now) != 0 && after != nil && !after.Link && (after.Mode == 0 || expected != 0 && expected != now.Mode) {
		after = &machine.Content{Data: after.Data, Mode: now.Mode}
	}
	if edit.OldPath == edit.NewPath && now.Sum() == after.Sum() && modeOf(now) == modeOf(after) {
		return nil, nil
	}
	edit.Before, edit.After = now, after
	return patch.Set{edit}, nil
}

// overwrite returns the edits that lead to edit's result from whatever is at its paths now.
func overwrite(edit patch.Edit, files map[machine.Path]machine.File) (edits patch.Set, _ error) {
	for _, path := range (patch.Set{edit}).Paths() {
		now, err := contentAt(path, files)
		if errors.Is(err, machine.ErrTooLarge) {
			return nil, fmt.Errorf("%w, so it cannot be saved for a redo; move it away first", err)
		} else if err != nil {
			return nil, err
		}
		e := patch.Edit{Before: now}
		if now != nil {
			e.OldPath = path
		}
		if path == edit.NewPath {
			e.NewPath, e.After = path, edit.After
		}
		if e.Before.Sum() != e.After.Sum() || modeOf(e.Before) != modeOf(e.After) {
			edits = append(edits, e)
		}
	}
	return edits, nil
}
