package tree

import (
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// namedFiles has the stamps, from before a command, of the files that its script names. The index
// does not look into ignored folders, so this is the only way to see a change deep in one.
type namedFiles map[machine.Path]stamp

// stampNamed takes a name with wildcards for all that its folder holds.
func stampNamed(names []machine.Path) namedFiles {
	named, listed := namedFiles{}, map[machine.Path]bool{}
	for _, name := range names {
		dir := sandbox.FollowLinks(name.Dir())
		if !strings.ContainsAny(name.Base(), "*?[") {
			named.add(dir.Resolve(name.Base()))
		} else if !listed[dir] {
			listed[dir] = true
			entries, _ := os.ReadDir(string(dir)) // the command may be about to make it
			for _, entry := range entries {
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

// gapsLocked returns those that have changed in ignored folders, and that known does not account for.
func (n namedFiles) gapsLocked(o *owner, known machine.Checkpoint) (gaps []machine.Gap) {
	told := map[machine.Path]bool{}
	for _, gap := range known.Gaps {
		told[gap.Path] = true
	}
	for _, change := range known.Layout {
		if change.From != "" {
			told[change.From], told[change.Path] = true, true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(n)) {
		if stampAt(path) == n[path] || holdsAny(told, path) {
			continue
		}
		if gap, ok := gapAt(deepest(o.roots, path), path, sandbox.Unconfined()); ok && gap.Path == path {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// holdsAny reports whether path, or a folder above it, is in the set.
func holdsAny(set map[machine.Path]bool, path machine.Path) bool {
	return set[path] || path != "/" && holdsAny(set, path.Dir())
}
