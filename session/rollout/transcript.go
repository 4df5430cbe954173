package rollout

import (
	"cmp"
	"iter"
	"slices"

	"agent-sidecar/internal/thread"
)

const (
	defaultPage = 20 // turns
	// pageBytes ends a page early, and turnBytes leaves out a turn's earliest
	// items, so that a page always fits in a protocol message.
	pageBytes = 2 << 20
	turnBytes = 8 << 20
)

// unfinished stands for the outcome of a turn that has none on record.
func unfinished() thread.Outcome {
	return thread.Outcome{Status: thread.Interrupted, Error: "the sidecar stopped before this turn ended"}
}

// Page returns up to limit turns from before a given one or, for "", the latest.
func (s Store) Page(id, before string, limit int) (thread.Page, error) {
	r, err := s.read(id)
	if err != nil {
		return thread.Page{}, err
	}
	defer r.close()
	if limit <= 0 {
		limit = defaultPage
	}
	var page thread.Page
	for turnID, lines := range r.turns() {
		if before != "" {
			if turnID == before {
				before = ""
			}
			continue
		}
		if page.More = len(page.Turns) == limit || r.loaded >= pageBytes; page.More {
			break
		}
		page.Turns = append(page.Turns, r.assemble(turnID, lines))
	}
	if before != "" {
		return thread.Page{}, cmp.Or(r.err, noTurn(before))
	}
	slices.Reverse(page.Turns)
	return page, r.err
}

// turns yields each turn's item and outcome lines, all from the latest back.
// A command may end during a later turn, so the lines of turns interleave.
func (r *reader) turns() iter.Seq2[string, []line] {
	return func(yield func(string, []line) bool) {
		gathered := map[string][]line{}
		var headless []string // turns whose first record may be lost
		for l := range r.live() {
			switch l.kind {
			case Shown:
				gathered[l.turnID] = append(gathered[l.turnID], l)
			case TurnEnded, TurnStarted:
				// Turns do not overlap, so those that ended after this line also began after it.
				for _, id := range headless {
					if id != l.turnID && !yield(id, take(gathered, id)) {
						return
					}
				}
				if headless = headless[:0]; l.kind == TurnEnded {
					gathered[l.turnID], headless = append(gathered[l.turnID], l), append(headless, l.turnID)
				} else if !yield(l.turnID, take(gathered, l.turnID)) {
					return
				}
			}
		}
		for _, id := range headless {
			yield(id, gathered[id])
		}
	}
}

func take(gathered map[string][]line, id string) []line {
	defer delete(gathered, id)
	return gathered[id]
}

// assemble gives each item the place of its first record and the content of its last.
func (r *reader) assemble(turnID string, lines []line) thread.Turn {
	turn := thread.Turn{TurnID: turnID, Outcome: unfinished()}
	items, place := map[string]*thread.Item{}, map[string]int64{}
	budget, cut := r.loaded+turnBytes, false
	for _, l := range lines {
		if l.kind == Shown && r.loaded+l.end-l.start > budget {
			cut = true
			continue
		}
		switch record := r.decode(l); {
		case record == nil:
		case l.kind == TurnEnded:
			turn.Outcome = *record.Outcome
		default:
			items[record.Item.ID], place[record.Item.ID] = cmp.Or(items[record.Item.ID], record.Item), l.start
		}
	}
	if cut {
		const note = "*This turn is too long to show whole. `agent-sidecar threads show` prints all of it.*"
		items[turnID] = &thread.Item{ID: turnID, Type: thread.AgentMessage, Status: thread.Completed, Text: note}
	}
	for _, item := range items {
		if item.Status == thread.Running {
			item.Status = thread.Interrupted
		}
		if item.Status != thread.Discarded {
			turn.Items = append(turn.Items, *item)
		}
	}
	slices.SortFunc(turn.Items, func(a, b thread.Item) int { return cmp.Compare(place[a.ID], place[b.ID]) })
	return turn
}

// Report returns the frozen rules and the outcome of a turn or, for "", of the latest.
func (s Store) Report(id, turnID string) (thread.TurnReport, error) {
	r, err := s.read(id)
	if err != nil {
		return thread.TurnReport{}, err
	}
	defer r.close()
	var ended line
	lines := r.backward()
	if turnID == "" {
		lines = r.live()
	}
	for l := range lines {
		switch {
		case turnID != "" && l.turnID != turnID:
		case l.kind == TurnEnded:
			ended = l
		case l.kind == TurnStarted:
			started := r.decode(l)
			if started == nil {
				return thread.TurnReport{}, cmp.Or(r.err, thread.Errorf(thread.NotFound, "the record of turn %s is damaged", l.turnID))
			}
			report := thread.TurnReport{Frozen: *started.Frozen, Outcome: unfinished()}
			if ended.turnID == l.turnID {
				if record := r.decode(ended); record != nil {
					report.Outcome = *record.Outcome
				}
			}
			return report, r.err
		}
	}
	return thread.TurnReport{}, cmp.Or(r.err, noTurn(turnID))
}
