package review

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

const doubtUnfinished = "only some of that command's changes were saved, so it may hold the last copy of a moved file"

// A Checkpoint is changes that a turn's command has made already, and where it may have made more.
type Checkpoint struct {
	Edits  []CommandEdit
	Layout []CommandLayout
	Gaps   []thread.Gap
	// A large one comes in several calls, each PartOf the same id. Undo does not trust them until one Completes it.
	PartOf, Completes string
}

// A CommandEdit is an edit with the Doubt and Outgrown of its machine.TreeChange.
type CommandEdit struct {
	patch.Edit
	Doubt    string
	Outgrown bool
}

// A CommandLayout is a change of layout, which undo leaves alone if it has a Doubt.
type CommandLayout struct {
	machine.LayoutChange
	Doubt string
}

// RecordCheckpoint stores a checkpoint. Like Record, only one may run at a time.
func (l *Ledger) RecordCheckpoint(turnID string, origin Origin, c Checkpoint) error {
	if len(c.Edits)+len(c.Layout)+len(c.Gaps)+len(c.Completes) == 0 {
		return nil
	}
	if _, err := l.written(); err != nil {
		return err
	}
	entry := record{TurnID: turnID, Origin: origin, Gaps: c.Gaps, PartOf: c.PartOf, Completes: c.Completes}
	for _, change := range c.Layout {
		stored := storedLayout{Path: change.Path, Before: change.Before, After: change.After, From: change.From, Identity: change.Identity, Doubt: change.Doubt}
		if change.From != "" {
			stored.ID = rand.Text()
		}
		entry.Layout = append(entry.Layout, stored)
	}
	set := make(patch.Set, len(c.Edits))
	for i, e := range c.Edits {
		set[i] = e.Edit
	}
	err := l.keep(set, func(edits []storedEdit) error {
		for i, e := range c.Edits {
			edits[i].Doubt, edits[i].Outgrown = e.Doubt, e.Outgrown
		}
		entry.Edits, entry.ByCommand = edits, len(edits) > 0
		_ = l.remember(entry) // it waits for room
		return nil
	})
	if err != nil {
		lost := thread.Gap{EnvironmentID: origin.EnvironmentID, URI: origin.Cwd, Path: ".", Reason: "some of a command's changes there could not be saved"}
		entry.Gaps, entry.PartOf, entry.Completes = append(slices.Clip(c.Gaps), lost), cmp.Or(c.PartOf, rand.Text()), ""
		_ = l.remember(entry)
		return fmt.Errorf("what the command changed could not be saved for undo: %w", err)
	}
	return nil
}

// markUnfinished puts in doubt the parts of a checkpoint whose rest a kill or a full disk has kept off the
// record. Undo could otherwise remove a moved file without putting it back. Bringing a file back is always safe.
func markUnfinished(records []record) {
	whole := map[string]bool{"": true}
	for _, r := range records {
		whole[r.Completes] = true
	}
	for i := range records {
		r := &records[i]
		if whole[r.PartOf] {
			continue
		}
		r.Edits, r.Layout = slices.Clone(r.Edits), slices.Clone(r.Layout)
		for j, e := range r.Edits {
			if e.After != "" && e.After != e.Before {
				r.Edits[j].Doubt = cmp.Or(e.Doubt, doubtUnfinished)
			}
		}
		for j, change := range r.Layout {
			if change.From != "" {
				r.Layout[j].Doubt = cmp.Or(change.Doubt, "only some of that command's changes were saved")
			}
		}
	}
}
