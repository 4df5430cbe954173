package tree

import (
	"agent-sidecar/internal/machine"
)

// Barren returns folders below dir in which, at any depth, no name matches. It leaves out
// those that lie below a match, and returns none where it would have to walk to be sure.
func (x *Index) Barren(dir machine.Path, matches func(name string) bool) map[machine.Path]bool {
	if !x.mu.TryLock() { // searching may be quicker than waiting for a scan
		return nil
	}
	defer x.mu.Unlock()
	for _, r := range x.roots {
		if !r.path.Contains(dir) || !r.isReady() || r.events == nil {
			continue
		}
		if x.refreshLocked([]*root{r}); r.events == nil || r.uncovered() != covered || x.closed.Load() {
			continue
		}
		if f := r.folderAt(dir); f != nil {
			barren := map[machine.Path]bool{}
			barren[dir] = f.findBarren(dir, matches, barren)
			return barren
		}
	}
	return nil
}

// findBarren reports whether f is barren. If not, it adds the outermost folders below it that are.
func (f *folder) findBarren(path machine.Path, matches func(string) bool, found map[machine.Path]bool) bool {
	isBarren := f.complete
	var below []machine.Path
	for i := range f.entries {
		switch e := &f.entries[i]; {
		case matches(e.name), e.folder == nil && e.stamp.kind().IsDir():
			isBarren = false
		case e.folder != nil:
			if inner := path + "/" + machine.Path(e.name); e.folder.findBarren(inner, matches, found) {
				below = append(below, inner)
			} else {
				isBarren = false
			}
		}
	}
	if !isBarren {
		for _, inner := range below {
			found[inner] = true
		}
	}
	return isBarren
}
