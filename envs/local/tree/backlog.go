package tree

import "slices"

// The limits of one Checkpoint. The bytes are those of its files, before and after.
const (
	maxChanges      = 50_000
	maxChangedBytes = 512 << 20
)

// A kind is what a step does. The earlier ones have the first claim to a Checkpoint.
type kind uint8

const (
	deletion kind = iota
	overwrite
	creation
	gapOnly
	folderOnly
	kinds
)

func (s step) kind() kind {
	switch {
	case s.ofFolder():
		return folderOnly
	case s.gap != covered:
		return gapOnly
	case !s.after.kept():
		return deletion
	case s.before.kept():
		return overwrite
	}
	return creation
}

// A backlog holds steps in their order, but only so many of each kind.
type backlog struct {
	steps   []step
	counts  [kinds]int
	dropped [kinds]bool
}

func (b *backlog) add(s step, limit int) (added bool) {
	k := s.kind()
	if b.counts[k] >= limit {
		b.dropped[k] = true
		return false
	}
	b.steps = append(b.steps, s)
	b.counts[k]++
	return true
}

// noteLosses takes over what another backlog has dropped, and reports whether that is anything.
func (b *backlog) noteLosses(other *backlog) bool {
	for k, dropped := range other.dropped {
		b.dropped[k] = b.dropped[k] || dropped
	}
	return slices.Contains(other.dropped[:], true)
}

// fit joins the steps, and returns those that one Checkpoint has room for. It calls drop with the others.
//
// Once a kind is incomplete, no later kind of change is kept. Undo would
// otherwise remove a file that was moved, without putting it back where it was.
func (b *backlog) fit(files int, bytes int64, drop func(step)) (kept []step) {
	steps := join(b.steps)
	fits, open := make([]bool, len(steps)), true
	for k := range gapOnly {
		complete := !b.dropped[k]
		for i, s := range steps {
			if size := s.before.size + s.after.size; s.kind() == k {
				if fits[i] = open && files > 0 && size <= bytes; fits[i] {
					files, bytes = files-1, bytes-size
				}
				complete = complete && fits[i]
			}
		}
		open = open && complete
	}
	kept = steps[:0]
	for i, s := range steps {
		if fits[i] || s.kind() == gapOnly {
			kept = append(kept, s)
		} else {
			drop(s)
		}
	}
	return kept
}
