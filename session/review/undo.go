package review

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/patch"
	"agent-sidecar/internal/thread"
)

// NextToUndo returns the latest of a thread's turns, given oldest first, that no undo is through with.
// That may be one that changed nothing, so that no undo reaches further back than the user expects.
func (l *Ledger) NextToUndo(ctx context.Context, machines Machines, turnIDs []string) (*Turn, error) {
	records, err := l.records()
	if err != nil {
		return nil, err
	}
	turns, rewound := byTurn(records), rewoundIn(records)
	var idle *Turn // the latest, if it did nothing at all
	for _, id := range slices.Backward(l.withParts(turnIDs)) {
		if standingOf(turns[id]).settled() {
			continue
		}
		t, err := l.turn(id, turns[id])
		if err != nil {
			return nil, err
		}
		t.noticeDiscards(ctx, machines)
		switch empty := t.empty(); {
		case !empty && t.Undone(), empty && (t.standing.passed || rewound[id]):
		case idle != nil && (!empty || t.expired):
			return idle, nil
		case !empty || idle == nil && len(t.commands)+len(t.gaps) > 0:
			return t, nil
		case idle == nil:
			idle = t
		}
	}
	if slices.ContainsFunc(records, record.edited) {
		return nil, thread.Errorf(thread.NotFound, "all the edits of this thread have been undone")
	}
	return nil, thread.Errorf(thread.NotFound, "the agent has edited no file in this thread")
}

// NextToRedo returns the turn of the latest undo that no redo has taken back.
func (l *Ledger) NextToRedo() (*Turn, error) {
	records, err := l.records()
	if err != nil {
		return nil, err
	}
	turns := byTurn(records)
	for _, r := range slices.Backward(records) {
		if r.Action != undoing {
			continue
		}
		if standingOf(turns[r.TurnID]).redoable {
			return l.turn(r.TurnID, turns[r.TurnID])
		}
		delete(turns, r.TurnID)
	}
	return nil, thread.Errorf(thread.NotFound, "there is no undo to redo")
}

// Undo reverts all that it can. The files in overwrite get their earlier version even if they conflict,
// and what is at such a name is moved back even if it has been replaced.
func (t *Turn) Undo(ctx context.Context, machines Machines, overwrite []thread.FileRef) thread.Undo {
	var report report
	report.add(t.undo(ctx, machines, overwrite))
	return report.ofUndo("this turn")
}

func (t *Turn) undo(ctx context.Context, machines Machines, overwrite []thread.FileRef) *revision {
	t.noticeDiscards(ctx, machines)
	r := t.revise(machines, t.applied, thread.Reverted, undoing)
	r.forced = map[thread.FileRef]bool{}
	for _, ref := range overwrite {
		r.forced[ref] = true
	}
	var named []*trail
	for _, tr := range slices.Backward(t.trails) { // so that of two with one name, the earlier has the last word
		if r.forced[thread.FileRef{EnvironmentID: tr.EnvironmentID, URI: tr.Known(tr.path())}] {
			named = append(named, tr)
		}
	}
	r.runWithLayout(ctx, func() {
		r.run(ctx, slices.DeleteFunc(slices.Clone(t.trails), t.claimed), false)
		r.run(ctx, named, true)
	})
	r.finish()
	return r
}

// claimed reports whether the user has settled a file's doubt, by keeping all that is left of its change.
func (t *Turn) claimed(tr *trail) bool {
	return tr.doubt() != "" && !tr.any(func(id int) bool { return t.marks[id].state == "" })
}

// Redo applies again what undos have reverted, but not the hunks that the user reverted one by one.
func (t *Turn) Redo(ctx context.Context, machines Machines) thread.Undo {
	r := t.revise(machines, func(id int) bool { return t.marks[id].byUndo }, "", redoing)
	r.runWithLayout(ctx, func() { r.run(ctx, t.trails, false) })
	r.finish()
	var report report
	report.add(r)
	return report.ofRedo()
}

func (r *revision) finish() {
	if len(r.left)+len(r.stuck)+len(r.unreached) == 0 {
		r.unrecorded = r.turn.ledger.remember(record{TurnID: r.turn.ID, Action: r.action, Done: true})
	}
}

// A report is what became of one turn or, in a rewind, of several.
type report struct {
	thread.Undo
	unsaved, reasons []string
	removed          []string // the labels of new files that a command may have made of something else
	layout           []string // the labels of the folders and moves that have no file in Reverted
	hadEdits         bool
	unrecorded       error
}

func (p *report) add(r *revision) {
	conflicts, reasons := r.conflicts()
	p.TurnID, p.unrecorded = r.turn.ID, r.unrecorded
	p.hadEdits = p.hadEdits || !r.turn.empty() || r.turn.expired
	p.Reverted = Brief(append(p.Reverted, r.changed...))
	p.Conflicts, p.reasons, p.unsaved = append(p.Conflicts, conflicts...), append(p.reasons, reasons...), append(p.unsaved, r.unsaved...)
	p.Commands, p.Gaps = slices.Concat(r.turn.commands, p.Commands), distinct(slices.Concat(p.Gaps, r.turn.gaps, r.unmoved))
	p.layout, p.removed = append(p.layout, r.shownLayout...), append(p.removed, r.removed...)
}

func (p *report) ofUndo(subject string) thread.Undo {
	lines := []string{p.headline("Reverted", "Nothing was reverted", subject)}
	if len(p.unsaved) > 0 {
		lines = append(lines, "Reverted only in the editor, and not yet saved: "+sample(p.unsaved)+". If you discard that, undo again.")
	}
	if len(p.removed) > 0 {
		lines = append(lines, "Removed as new: "+sample(p.removed)+". If one was your only copy of something, redo brings it back.")
	}
	lines = slices.Concat(lines, p.reasons, p.gapsInWords())
	if len(p.Commands) > 0 {
		quoted := make([]string, len(p.Commands))
		for i, command := range p.Commands {
			quoted[i] = fmt.Sprintf("%q", patch.Clip(command, 60))
		}
		lines = append(lines, "Undo covers files, not other effects of the commands that "+subject+" ran: "+sample(quoted)+".")
	}
	return p.summed(lines, "undo")
}

func (p *report) ofRedo() thread.Undo {
	lines := []string{p.headline("Restored", "Nothing was restored", "this turn")}
	if len(p.unsaved) > 0 {
		lines = append(lines, "Restored only in the editor, and not yet saved: "+sample(p.unsaved)+".")
	}
	return p.summed(slices.Concat(lines, p.reasons, p.gapsInWords()), "redo")
}

func (p *report) headline(did, didNot, subject string) string {
	var labels []string
	for _, change := range p.Reverted {
		labels = append(labels, change.Path+" on "+change.EnvironmentID)
	}
	switch labels = append(labels, p.layout...); {
	case len(labels) > 0:
		return did + " " + sample(distinct(labels)) + "."
	case p.hadEdits:
		return didNot + "."
	}
	return didNot + ": " + subject + " changed no file that undo covers."
}

func (p *report) gapsInWords() (lines []string) {
	var reasons []string
	labels := map[string][]string{}
	for _, gap := range p.Gaps {
		reasons, labels[gap.Reason] = append(reasons, gap.Reason), append(labels[gap.Reason], gap.Path+" on "+gap.EnvironmentID)
	}
	for _, reason := range distinct(reasons) {
		lines = append(lines, "Not covered, because "+reason+": "+sample(labels[reason])+".")
	}
	return lines
}

func (p *report) summed(lines []string, what action) thread.Undo {
	if p.unrecorded != nil {
		lines = append(lines, fmt.Sprintf("The record of this %s could not be saved yet (%s). If the sidecar stops first, the turn will be offered for %[1]s again.", what, p.unrecorded))
	}
	p.Summary = strings.Join(lines, "\n")
	return p.Undo
}

func sample(items []string) string {
	const shown = 5
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
