package review

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/thread"
)

// splitTurns gives what a turn did after a message that it was split at to the turn with that message's id.
func splitTurns(records []record) {
	split, part := map[string]bool{}, map[string]string{}
	for _, r := range records {
		split[r.SplitAt] = true
	}
	for i, r := range records {
		for _, id := range r.Messages {
			if split[id] {
				part[r.TurnID] = id
			}
		}
		if len(r.Hunks)+len(r.Displaced) == 0 && r.Action == "" { // what the user did names its part itself
			records[i].TurnID = cmp.Or(part[r.TurnID], r.TurnID)
		}
	}
}

func rewoundIn(records []record) map[string]bool {
	rewound := map[string]bool{}
	for _, r := range records {
		for _, id := range r.Rewound {
			rewound[id] = true
		}
	}
	return rewound
}

// withParts puts after each turn the parts that have been split off it.
func (l *Ledger) withParts(turnIDs []string) (all []string) {
	log, _ := l.written() // the caller has read it
	turns := byTurn(log)
	for _, id := range turnIDs {
		all = append(append(all, id), partsOf(turns[id], "")...)
	}
	return all
}

// partsOf returns the parts that have been split off a turn, from a message on or, for "", all.
func partsOf(turn []record, from string) (parts []string) {
	for _, r := range turn {
		for _, id := range r.Messages {
			if id == from {
				from = ""
			}
			if from == "" && slices.ContainsFunc(turn, func(r record) bool { return r.SplitAt == id }) {
				parts = append(parts, id)
			}
		}
	}
	return parts
}

// Since returns the ids under which all that some turns did can be undone, oldest first.
// With a steering message, it leaves out what the first turn did before that.
func (l *Ledger) Since(turnIDs []string, steering string) ([]string, error) {
	records, err := l.records()
	if err != nil || steering == "" {
		return l.withParts(turnIDs), err
	}
	turnID := turnIDs[0]
	if slices.ContainsFunc(records, func(r record) bool { return r.TurnID == turnID && r.Version == 1 && len(r.Edits) > 0 }) {
		return nil, thread.Errorf(thread.BadRequest, "the release that ran this turn did not note which edits came after that message; rewind to the turn's first message")
	}
	if i := slices.IndexFunc(records, func(r record) bool { return slices.Contains(r.Messages, steering) }); i >= 0 && records[i].TurnID != steering {
		t, err := l.Turn(records[i].TurnID)
		if err == nil && (!t.Undone() || t.empty()) {
			err = l.append(record{TurnID: turnID, SplitAt: steering})
		}
		if err != nil {
			return nil, err
		}
	}
	log, err := l.written()
	return append(partsOf(byTurn(log)[turnID], steering), l.withParts(turnIDs[1:])...), err
}

// UndoAll undoes turns from the last to the first. It stops short after one that has a conflict,
// as the turns before it build on that file. A file in doubt is named as a conflict too, but stops nothing.
func (l *Ledger) UndoAll(ctx context.Context, machines Machines, ids []string) (_ thread.Undo, through bool, _ error) {
	records, err := l.records()
	if err != nil {
		return thread.Undo{}, false, err
	}
	turns := byTurn(records)
	var report report
	for _, id := range slices.Backward(ids) {
		t, err := l.turn(id, turns[id])
		if err != nil {
			return report.ofUndo("those turns"), false, err
		}
		if t.noticeDiscards(ctx, machines); t.Undone() {
			report.add(t.revise(machines, nil, "", "")) // only for its commands and gaps
			continue
		}
		r := t.undo(ctx, machines, nil)
		if report.add(r); r.blocked() {
			return report.ofUndo("those turns"), false, nil
		}
	}
	return report.ofUndo("those turns"), true, nil
}

// Rewound notes that turns have left the conversation, and with them all that the model has heard since a time.
// It is to hear again what the user did to the other turns, and nothing of these.
func (l *Ledger) Rewound(ids []string, since time.Time) {
	log, _ := l.written() // UndoAll has reported it
	var notes []string
	for _, r := range log {
		switch {
		case r.Told && r.At.Before(since):
			notes = nil
		case r.Note != "" && !slices.Contains(ids, r.TurnID):
			notes = append(notes, r.Note)
		}
	}
	if len(log) == 0 {
		return
	}
	_ = l.remember(record{Rewound: ids, Told: true}) // both wait for room
	if len(notes) > 0 {
		_ = l.remember(record{Note: strings.Join(distinct(notes), "\n")})
	}
}
