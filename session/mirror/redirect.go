package mirror

import (
	"cmp"
	"context"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
)

// A Redirection is edits of the other machine, sorted by where they are to be made.
type Redirection struct {
	// Here are those of mirrored files, as edits of the files below Root. A push then takes them there.
	Here patch.Set
	Root machine.Path
	// There are the rest.
	There patch.Set
	// Outdated means that one of There is of a mirrored file that is not the same here.
	Outdated bool
}

// Redirect turns edits of mirrored files into local ones, which is as if they had been made there and had come back.
func (m *Mirror) Redirect(ctx context.Context, e *Ends, set patch.Set) (r Redirection, _ error) {
	err := m.locked(ctx, e, nil, func() error {
		r = Redirection{Root: m.local.root}
		set, err := m.splitCrossings(ctx, e, set)
		if err != nil {
			return err
		}
		for _, edit := range set {
			moved, travels, err := m.redirect(ctx, e, edit)
			switch {
			case err != nil:
				return err
			case !travels:
				r.There = append(r.There, edit)
			case !m.startsAlike(edit):
				r.There, r.Outdated = append(r.There, edit), true
			default:
				r.Here = append(r.Here, moved)
			}
		}
		return nil
	})
	return r, err
}

// splitCrossings turns each move between a name that travels and one that does not into a removal and an addition.
func (m *Mirror) splitCrossings(ctx context.Context, e *Ends, set patch.Set) (split patch.Set, _ error) {
	for _, edit := range set {
		if edit.Moved() {
			removal := patch.Edit{OldPath: edit.OldPath, Before: edit.Before, OldDirs: edit.OldDirs}
			addition := patch.Edit{NewPath: edit.NewPath, After: edit.After, NewDirs: edit.NewDirs}
			_, leaves, removalErr := m.redirect(ctx, e, removal)
			_, arrives, additionErr := m.redirect(ctx, e, addition)
			if err := cmp.Or(removalErr, additionErr); err != nil {
				return nil, err
			} else if leaves != arrives {
				split = append(split, removal, addition)
				continue
			}
		}
		split = append(split, edit)
	}
	return split, nil
}

func (m *Mirror) redirect(ctx context.Context, e *Ends, edit patch.Edit) (_ patch.Edit, travels bool, _ error) {
	var names []machine.Name
	for _, path := range []*machine.Path{&edit.OldPath, &edit.NewPath} {
		if *path == "" {
			continue
		}
		name, inside := m.NameOf(*path)
		if !inside {
			return edit, false, nil
		}
		names, *path = append(names, name), name.In(m.local.root)
	}
	if after := edit.After; after != nil && after.Link && !staysInside(names[len(names)-1], string(after.Data)) {
		return edit, false, nil
	}
	if edit.Before != nil && !edit.Before.Link { // the modes are this machine's
		before := *edit.Before
		if before.Mode = m.local.files[names[0]].Mode; edit.After != nil {
			edit.After = &machine.Content{Data: edit.After.Data, Link: edit.After.Link, Mode: before.Mode}
		}
		edit.Before = &before
	}
	excluded, err := e.Excluded(ctx, names)
	return edit, !slices.Contains(excluded, true), err
}

// startsAlike reports whether the local files are what an edit of the other machine starts from.
func (m *Mirror) startsAlike(edit patch.Edit) bool {
	from, _ := m.NameOf(edit.OldPath)
	to, _ := m.NameOf(edit.NewPath)
	return m.local.files[from].Revision == edit.Before.Revision() && (to == from || !m.local.files[to].Exists())
}
