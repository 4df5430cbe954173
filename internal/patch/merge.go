package patch

import (
	"bytes"
	"cmp"
	"slices"
)

// Merge returns base with the changes of both ours and theirs. Where they
// changed the same lines in different ways, or they are not text in one encoding, ours wins and clean is false.
func Merge(base, ours, theirs []byte) (merged []byte, clean bool) {
	switch {
	case bytes.Equal(base, theirs), bytes.Equal(ours, theirs):
		return ours, true
	case bytes.Equal(base, ours):
		return theirs, true
	}
	encoding, alike := decodeAll(&base, &ours, &theirs)
	if !alike || cmp.Or(checkText(base), checkText(ours), checkText(theirs)) != nil {
		return encoding.Encode(ours), false
	}
	a, b := Compare(base, ours), Compare(base, theirs)
	merged, clean = []byte{}, true
	next := 0
	take := func(d *Diff) {
		h := d.Hunks[0]
		merged = appendLines(appendLines(merged, d.Old[next:h.OldStart]), d.New[h.NewStart:h.NewEnd])
		next, d.Hunks = h.OldEnd, d.Hunks[1:]
	}
	for len(a.Hunks) > 0 && len(b.Hunks) > 0 {
		switch x, y := a.Hunks[0], b.Hunks[0]; {
		case x.overlaps(y):
			clean = clean && x.OldStart == y.OldStart && x.OldEnd == y.OldEnd && slices.Equal(a.New[x.NewStart:x.NewEnd], b.New[y.NewStart:y.NewEnd])
			b.Hunks = b.Hunks[1:]
		case x.OldEnd <= y.OldStart:
			take(&a)
		default:
			take(&b)
		}
	}
	for _, d := range []*Diff{&a, &b} {
		for len(d.Hunks) > 0 {
			take(d)
		}
	}
	return encoding.Encode(appendLines(merged, a.Old[next:])), clean
}

// overlaps reports whether two changes to one text have no certain order.
func (h Hunk) overlaps(other Hunk) bool {
	return h.OldStart < other.OldEnd && other.OldStart < h.OldEnd || h.OldStart == other.OldStart && h.OldEnd == other.OldEnd
}
