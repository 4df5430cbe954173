package review

import (
	"crypto/rand"
	"io/fs"
	"slices"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// A Loss is a checkpoint that never arrived. Its machine may still be able to say what has changed.
type Loss struct {
	// ID is the same each time that one loss is noticed. It may be empty for one that is noticed only once.
	ID     string
	TurnID string
	Origin Origin
}

// RecordLoss stores a loss, with the gaps that stand for it until it is recovered.
func (l *Ledger) RecordLoss(loss Loss, gaps []thread.Gap) {
	if loss.ID == "" {
		loss.ID = rand.Text()
	}
	if log, err := l.written(); err == nil && !slices.ContainsFunc(log, func(r record) bool { return r.Lost == loss.ID }) {
		_ = l.remember(record{TurnID: loss.TurnID, Origin: loss.Origin, Gaps: gaps, Lost: loss.ID}) // it waits for room
	}
}

// Losses returns those that no machine has answered for yet, and that one still might.
func (l *Ledger) Losses() (losses []Loss) {
	log, _ := l.written() // an edit or a review would report it
	for _, r := range log {
		if r.Lost != "" && time.Since(r.At) < machine.RecoveryTime {
			losses = append(losses, Loss{r.Lost, r.TurnID, r.Origin})
		} else if r.Answered != "" {
			losses = slices.DeleteFunc(losses, func(loss Loss) bool { return loss.ID == r.Answered })
		}
	}
	return losses
}

// Answered notes that a machine has been asked about a loss. If its changes were recovered, its gaps are closed.
func (l *Ledger) Answered(loss Loss, recovered bool) {
	_ = l.remember(record{TurnID: loss.TurnID, Answered: loss.ID, Recovered: recovered}) // it waits for room
}

func closeRecoveredGaps(records []record) {
	recovered := map[string]bool{}
	for i, r := range slices.Backward(records) {
		if r.Recovered {
			recovered[r.Answered] = true
		} else if recovered[r.Lost] {
			records[i].Gaps = nil
		}
	}
}

// Unrecorded returns what a recovered checkpoint adds to its turn. It may reach back past changes that are on record.
func (l *Ledger) Unrecorded(loss Loss, c machine.Checkpoint) (machine.Checkpoint, error) {
	log, err := l.written()
	if err != nil {
		return c, err
	}
	type state struct {
		path machine.Path
		sum  machine.Sum
	}
	type place struct{ path, from machine.Path }
	replaced, latest, arranged := map[state]bool{}, map[machine.Path]machine.Version{}, map[place]fs.FileMode{}
	for i, r := range log {
		if r.TurnID != loss.TurnID || r.Origin.EnvironmentID != loss.Origin.EnvironmentID || len(r.Edits) > 0 && failed(log, i) {
			continue
		}
		for _, e := range r.Edits {
			replaced[state{e.OldPath, e.Before}], latest[e.OldPath] = true, machine.Version{}
		}
		for _, e := range r.Edits { // afterwards, as names can be swapped
			if latest[e.NewPath] = (machine.Version{Sum: e.After, Mode: e.modeAfter()}); e.NewPath != e.OldPath {
				replaced[state{e.NewPath, ""}] = true
			}
		}
		for _, change := range r.Layout {
			arranged[place{change.Path, change.From}] = change.After
		}
	}
	var layout []machine.LayoutChange
	for _, change := range c.Layout {
		if mode, known := arranged[place{change.Path, change.From}]; known {
			if change.Before = mode; mode == change.After {
				continue
			}
		}
		layout = append(layout, change)
	}
	c.Layout = layout
	var changes []machine.TreeChange
	for _, change := range c.Changes {
		if last, after := latest[change.Path], valueOf(change.After); replaced[state{change.Path, valueOf(change.Before).Sum}] {
			if last.Sum == after.Sum && (last.Mode == 0 || last.Mode == after.Mode) {
				continue
			}
			content, err := l.versions.read(last.Sum, last.Mode)
			if err != nil { // the turn has expired
				continue
			}
			if change.Before, last.Data = nil, patch.DataOf(content); content != nil {
				last.Size = int64(len(last.Data))
				change.Before = &last
			}
		}
		changes = append(changes, change)
	}
	c.Changes = changes
	return c, nil
}

// failed reports whether the edits of a record were not made.
func failed(log []record, i int) bool {
	for _, r := range log[i+1:] {
		if r.Failed || len(r.Edits) > 0 {
			return r.Failed
		}
	}
	return false
}

func valueOf(v *machine.Version) machine.Version {
	if v == nil {
		return machine.Version{}
	}
	return *v
}
