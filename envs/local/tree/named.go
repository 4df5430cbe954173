package tree

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// namedFiles has the last known stamps of the files that scripts name. The index does not look into
// ignored folders or beyond the roots, so this is the only way to see a change there.
type namedFiles map[machine.Path]stamp

// stampNamed takes a name with wildcards for all that it may match.
func stampNamed(names []machine.Path) namedFiles {
	named, listings := namedFiles{}, map[machine.Path][]os.DirEntry{}
	for _, name := range names {
		dir, pattern := sandbox.FollowLinks(name.Dir()), name.Base()
		if !strings.ContainsAny(pattern, "*?[") {
			named.add(dir.Resolve(pattern))
			continue
		}
		if listings[dir] == nil {
			listings[dir], _ = os.ReadDir(string(dir)) // the command may be about to make it
		}
		for _, entry := range listings[dir] {
			// Shells read brackets in their own ways.
			if matches, _ := filepath.Match(pattern, entry.Name()); matches || strings.Contains(pattern, "[") {
				named.add(dir + "/" + machine.Path(entry.Name()))
			}
		}
	}
	return named
}

func (n namedFiles) add(path machine.Path) { n[path] = stampAt(path) }

// stampAt returns the zero stamp for a missing file.
func stampAt(path machine.Path) stamp {
	var stat unix.Stat_t
	if unix.Lstat(string(path), &stat) != nil {
		return stamp{}
	}
	return stampOf(&stat)
}

// takeNamed returns the named files that have changed in ignored folders since the last time, other than
// by the moves of layout. vanished means that one has gone from there, or from outside the roots.
func (o *owner) takeNamed(layout []machine.LayoutChange) (gaps []machine.Gap, vanished bool) {
	moved := map[machine.Path]bool{}
	for _, change := range layout {
		if change.From != "" {
			moved[change.From], moved[change.Path] = true, true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(o.named)) {
		before := o.named[path]
		if o.named.add(path); o.named[path] == before || holdsAny(moved, path) {
			continue
		}
		r := deepest(o.roots, path)
		gap, uncovered := gapAt(r, path, sandbox.Unconfined())
		if uncovered && gap.Path == path {
			gaps = append(gaps, gap)
		}
		heldData := before.is(unix.S_IFDIR) || before.is(unix.S_IFREG) && before.size > 0
		vanished = vanished || (uncovered || r == nil) && heldData && o.named[path] == stamp{}
	}
	if !o.watched() {
		clear(o.named)
	}
	return gaps, vanished
}

// withGaps adds those of more that lie in none of gaps.
func withGaps(gaps, more []machine.Gap) []machine.Gap {
	told := map[machine.Path]bool{}
	for _, gap := range gaps {
		told[gap.Path] = true
	}
	return append(gaps, slices.DeleteFunc(more, func(gap machine.Gap) bool { return holdsAny(told, gap.Path) })...)
}

// holdsAny reports whether path, or a folder above it, is in the set.
func holdsAny(set map[machine.Path]bool, path machine.Path) bool {
	return set[path] || path != "/" && holdsAny(set, path.Dir())
}
