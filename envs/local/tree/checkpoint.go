package tree

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"agent-sidecar/internal/machine"
)

const (
	// inlineBudget is how much data travels with a Checkpoint.
	inlineBudget = 1 << 20
	// The data that a Checkpoint left out can be fetched until there are this many later ones that did so.
	maxLeftOut = 16
)

// leftOut is the versions of one Checkpoint that came without their data.
type leftOut map[machine.Sum]content

// checkpointLocked hands over an owner's steps.
func (x *Index) checkpointLocked(o *owner) (checkpoint machine.Checkpoint) {
	x.settleLocked()
	for _, r := range o.roots {
		if why := r.uncovered(); why != covered {
			checkpoint.Gaps = append(checkpoint.Gaps, why.at(r.path))
		}
	}
	isHidden := o.hider()
	layout, vanished := o.takeLayout(isHidden)
	named, namedVanished := o.takeNamed(layout)
	checkpoint.Layout, vanished = layout, vanished || namedVanished || o.dropped[gapOnly]
	steps := o.fit(x.maxChanges, x.maxChangedBytes, func(s step) {
		if r := deepest(o.roots, s.path); r != nil {
			o.exceed(r.path)
		} else { // its root was that of an earlier command
			o.exceed(s.path.Dir())
		}
	})
	for _, path := range o.exceeded {
		checkpoint.Gaps = append(checkpoint.Gaps, tooMuch.at(path))
	}
	o.backlog, o.exceeded, o.used = backlog{}, nil, time.Now()
	p := packer{store: x.store, room: inlineBudget, leftOut: leftOut{}}
	for _, s := range steps {
		if isHidden(s.path) {
			s.gap = hidden
		}
		if s.gap != covered {
			vanished = vanished || s.vanished || s.before.kept() && !s.outgrown
			checkpoint.Gaps = append(checkpoint.Gaps, s.gap.at(s.path))
			continue
		}
		before, beforeErr := p.pack(s.before)
		after, afterErr := p.pack(s.after)
		switch {
		case beforeErr != nil || afterErr != nil:
			vanished = vanished || beforeErr != nil
			checkpoint.Gaps = append(checkpoint.Gaps, lost.at(s.path))
		case before == nil || after == nil || before.Sum != after.Sum || before.Mode != after.Mode:
			checkpoint.Changes = append(checkpoint.Changes, machine.TreeChange{
				Path: s.path, Before: before, After: after, Outgrown: s.outgrown, NewDirs: s.newDirs, Contested: s.contested, Doubt: s.doubt,
			})
		}
	}
	if vanished {
		doubtWrites(checkpoint.Changes)
	}
	checkpoint.Gaps = slices.CompactFunc(checkpoint.Gaps, func(a, b machine.Gap) bool { return a.Path == b.Path })
	checkpoint.Gaps = withGaps(checkpoint.Gaps, named)
	if len(p.leftOut) > 0 {
		o.leftOut = append(o.leftOut, p.leftOut)
		o.leftOut = slices.Delete(o.leftOut, 0, max(0, len(o.leftOut)-maxLeftOut))
	}
	return checkpoint
}

// join sorts steps by path, and makes one of those that follow on from each other.
func join(steps []step) (joined []step) {
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.path, b.path) })
	for _, s := range steps {
		if n := len(joined) - 1; n >= 0 && joined[n].path == s.path && joined[n].gap == covered && s.gap == covered && joined[n].after == s.before {
			joined[n].after, joined[n].contested = s.after, joined[n].contested || s.contested
			joined[n].doubt, joined[n].outgrown = cmp.Or(joined[n].doubt, s.doubt), s.outgrown
		} else {
			joined = append(joined, s)
		}
	}
	return slices.DeleteFunc(joined, func(s step) bool { return s.gap == covered && s.before == s.after })
}

// A packer describes the versions of one Checkpoint.
type packer struct {
	store   *store
	room    int64
	leftOut leftOut
}

func (p *packer) pack(v version) (*machine.Version, error) {
	if !v.kept() {
		return nil, nil
	}
	packed := &machine.Version{Mode: v.mode, Size: v.size}
	fits := v.size <= p.room
	if !fits && v.copy != nil && !v.link {
		packed.Sum = machine.Sum(hex.EncodeToString(v.id[:]))
		p.leftOut[packed.Sum] = v.content
		return packed, nil
	}
	data, err := p.store.read(v.content)
	if err != nil {
		return nil, err
	}
	packed.Sum = (&machine.Content{Data: data, Link: v.link}).Sum()
	if fits {
		packed.Data, p.room = data, p.room-v.size
	} else {
		p.leftOut[packed.Sum] = v.content
	}
	return packed, nil
}

// Versions returns the data that a recent Checkpoint of the owner left out.
func (x *Index) Versions(ctx context.Context, name string, sums []machine.Sum) ([][]byte, error) {
	var recent []leftOut
	x.mu.Lock()
	if o := x.owners[name]; o != nil {
		recent = slices.Clone(o.leftOut)
	}
	x.mu.Unlock()
	versions := make([][]byte, len(sums))
	for i, sum := range sums {
		holder := slices.IndexFunc(recent, func(l leftOut) bool { return l[sum].kept() })
		if holder < 0 {
			return nil, fmt.Errorf("version %s is in no recent checkpoint", sum)
		}
		var err error
		if versions[i], err = x.store.read(recent[holder][sum]); cmp.Or(err, ctx.Err()) != nil {
			return nil, fmt.Errorf("read version %s: %w", sum, cmp.Or(err, ctx.Err()))
		}
	}
	return versions, nil
}
