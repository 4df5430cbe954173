package tree

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// An identity stays with a file or folder that is moved. An inode alone would not do, as it is soon used again.
type identity struct {
	inode      uint64
	size, time int64
}

func (e *entry) identity() identity {
	if e.stamp.is(unix.S_IFDIR) {
		return identity{inode: e.stamp.inode, time: cmp.Or(e.born, e.stamp.modified)}
	}
	return identity{e.stamp.inode, e.stamp.size, e.stamp.modified}
}

// IdentityAt returns the Identity of a machine.LayoutChange. Unlike an identity, it outlasts changes in place.
func IdentityAt(path machine.Path) string {
	born, known := birthTime(unix.AT_FDCWD, string(path))
	if !known {
		return fmt.Sprint(stampAt(path).inode)
	}
	return fmt.Sprint(stampAt(path).inode, "-", born.UnixNano())
}

func (e *entry) noteBirth(at place) {
	if born, known := birthTime(at.fd, e.name); known {
		e.born = born.UnixNano()
	}
}

// folderMode is zero for anything but a folder.
func (s stamp) folderMode() fs.FileMode {
	if !s.is(unix.S_IFDIR) {
		return 0
	}
	return fs.ModeDir | s.permissions()
}

// folderModes are those of a step that makes or removes a folder, or changes its mode.
type folderModes struct{ before, after fs.FileMode }

func (s step) ofFolder() bool { return s.folder != folderModes{} }

// takeLayout removes from the backlog what became of folders, and the moves of what is not covered.
// vanished is as in a step.
func (b *backlog) takeLayout(isHidden func(machine.Path) bool) (layout []machine.LayoutChange, vanished bool) {
	moves := b.takeMoves(isHidden)
	index := map[machine.Path]int{}
	b.steps = slices.DeleteFunc(b.steps, func(s step) bool {
		if !s.ofFolder() {
			return false
		}
		vanished = vanished || s.vanished
		if i, seen := index[s.path]; seen && layout[i].After == s.folder.before {
			layout[i].After, layout[i].Contested = s.folder.after, layout[i].Contested || s.contested
		} else {
			index[s.path] = len(layout)
			layout = append(layout, machine.LayoutChange{Path: s.path, Before: s.folder.before, After: s.folder.after, Contested: s.contested})
		}
		return true
	})
	layout = slices.DeleteFunc(layout, func(c machine.LayoutChange) bool { return c.Before == c.After })
	slices.SortStableFunc(layout, func(a, b machine.LayoutChange) int { return cmp.Compare(a.Path, b.Path) })
	return append(layout, moves...), vanished
}

// takeMoves pairs each uncovered file or folder that has gone with the one place where it has arrived.
// Undo can then move it back, although there is no copy of it.
func (b *backlog) takeMoves(isHidden func(machine.Path) bool) (moves []machine.LayoutChange) {
	stops := map[identity][]int{} // the steps in which it came or went
	for i, s := range b.steps {
		if s.identity.inode != 0 {
			stops[s.identity] = append(stops[s.identity], i)
		}
	}
	taken, arrivals := map[int]bool{}, map[machine.Path]int{}
	for i, s := range b.steps {
		if !s.left || len(stops[s.identity]) != 2 || s.gap == covered && !isHidden(s.path) {
			continue
		}
		j := stops[s.identity][0] + stops[s.identity][1] - i
		if to := b.steps[j]; !to.left && to.path != s.path {
			moves = append(moves, machine.LayoutChange{Path: to.path, From: s.path, Identity: IdentityAt(to.path), Contested: s.contested || to.contested})
			// An ignored folder whose names have changed too may have lost something, so it stays a gap.
			taken[i], taken[j], arrivals[to.path] = s.gap != ignored || s.modified == to.modified, true, j
		}
	}
	if len(moves) == 0 {
		return nil
	}
	// What a moved folder holds is not new, even if it is covered from now on.
	cameAlong := func(i int, s step) bool {
		for dir := s.path.Dir(); dir != "/" && s.identity.inode != 0 && !s.left; dir = dir.Dir() {
			if arrival, moved := arrivals[dir]; moved && arrival < i {
				return true
			}
		}
		return false
	}
	kept := b.steps[:0]
	for i, s := range b.steps {
		switch {
		case taken[i]:
		case !cameAlong(i, s):
			kept = append(kept, s)
		case s.touched:
			kept = append(kept, s.unseen())
		}
	}
	b.steps = kept
	return moves
}

// unseen turns the arrival of something that was there before, but not covered, into a gap. A folder may have lost a name.
func (s step) unseen() step {
	return step{path: s.path, gap: unseen, vanished: s.ofFolder()}
}

// arriving marks a step as the one in which e came to a name that was free.
func (s step) arriving(e *entry) step {
	s.identity, s.modified, s.changed = e.identity(), e.stamp.modified, e.stamp.changed
	return s
}

// leaving marks a step as the one in which e went from its name.
func (s step) leaving(e *entry) step {
	s.left = true
	return s.arriving(e)
}
