package review

import (
	"context"
	"crypto/rand"
	"slices"

	"agent-sidecar/internal/machine"
)

// RecordSwaps stores how to take back what one copy to root has written, where no checkpoint holds it.
func (l *Ledger) RecordSwaps(turnID string, origin Origin, root machine.Path, swaps []machine.LayoutChange) {
	stored := storedLayout{Path: root, ID: rand.Text(), Swaps: swaps}
	_ = l.remember(record{TurnID: turnID, Origin: origin, Layout: []storedLayout{stored}}) // it waits for room
}

// maxNamedSwaps is how many of a copy's swaps a review names, before its destination stands for them.
const maxNamedSwaps = 20

func describeSwap(swap machine.Swap) string {
	if swap.From == "" {
		return "it was copied here"
	}
	return "a copy replaced it"
}

// fills reports whether a move or a copy has put something at path, or above it.
func (m *move) fills(path machine.Path) bool {
	return m.Path.Contains(path) && (m.Swaps == nil || slices.ContainsFunc(m.Swaps, func(c machine.LayoutChange) bool { return c.Path.Contains(path) }))
}

// swapAll undoes or redoes the swaps of one copy. What has changed since stays, and is named.
func (r *revision) swapAll(ctx context.Context, m *move, final bool) {
	plan := make([]rearrangement, len(m.Swaps))
	for i, change := range m.Swaps {
		if r.action == undoing {
			change.Swap.From, change.Swap.To = change.Swap.To, change.Swap.From
		}
		plan[i] = rearrangement{m.Origin, change, true}
	}
	outcomes := r.rearrange(ctx, plan)
	if r.unreached[m.EnvironmentID] != nil || !final && slices.ContainsFunc(outcomes, func(err error) bool { return err != nil }) {
		return
	}
	for i, err := range outcomes {
		if err != nil {
			r.unmoved = append(r.unmoved, m.gap(plan[i].Path, "it was copied, and "+err.Error()))
		}
	}
	r.turn.standing.movedBack[m.ID] = r.action == undoing
	r.unrecorded = r.turn.ledger.remember(record{TurnID: r.turn.ID, Action: r.action, Moved: m.ID})
}
