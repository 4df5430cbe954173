package tree

import (
	"context"
	"os"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Gaps returns those of paths that exist below roots and are not wholly covered.
func (x *Index) Gaps(ctx context.Context, roots, paths []machine.Path, profile sandbox.Profile) (gaps []machine.Gap, err error) {
	hidden, profile := profile.Hidden(), profile.Resolve()
	err = x.withRoots(ctx, roots, hidden, func(roots []*root) {
		x.refreshLocked(roots)
		for _, path := range paths {
			if _, err := os.Lstat(string(path)); err != nil {
				continue
			}
			// Removing a link changes the link, and writing to it changes where it leads.
			for _, resolved := range []machine.Path{sandbox.FollowLinks(path.Dir()).Resolve(path.Base()), sandbox.FollowLinks(path)} {
				if found, ok := gapAt(deepest(roots, resolved), resolved, profile); ok {
					if found.Path != resolved && resolved.Contains(found.Path) {
						found.Reason = "of " + found.Path.RelativeTo(resolved) + " in it: " + found.Reason
					}
					gaps = append(gaps, machine.Gap{Path: path, Reason: found.Reason})
					break
				}
			}
		}
	})
	return gaps, err
}

// gapAt returns a gap at, above or below path.
func gapAt(r *root, path machine.Path, profile sandbox.Profile) (machine.Gap, bool) {
	switch {
	case r == nil:
		return machine.Gap{}, false
	case r.uncovered() != covered:
		return r.uncovered().at(r.path), true
	}
	e := &entry{folder: r.top}
	if path != r.path {
		for name := range strings.SplitSeq(path.RelativeTo(r.path), "/") {
			if e.folder == nil {
				break
			}
			if e = e.folder.find(name); e == nil {
				return hidden.at(path), profile.CheckRead(path) != nil
			}
		}
	}
	return gapIn(e, path, profile)
}

func gapIn(e *entry, path machine.Path, profile sandbox.Profile) (machine.Gap, bool) {
	switch {
	case profile.CheckRead(path) != nil:
		return hidden.at(path), true
	case e.folder == nil:
		return e.gap.at(path), e.gap != covered && e.gap != hidden // what others hide is copied before the command
	}
	for i := range e.folder.entries {
		below := &e.folder.entries[i]
		if found, ok := gapIn(below, path+"/"+machine.Path(below.name), profile); ok {
			return found, true
		}
	}
	return machine.Gap{}, false
}
