package rollout

import (
	"slices"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// Restored is all that is needed to carry a thread on.
type Restored struct {
	// Settings is nil if no record of them could be read.
	Settings      *thread.Settings
	EditorConfigs map[string]thread.EnvironmentConfig
	// History is fit to send, whatever was lost of it.
	History []*model.Entry
	Standing
	CostUSD float64
	// Unended holds the items of commands, since the checkpoint, whose exit nobody saw. The latest is first.
	Unended []*Record
	// CutShort holds those of Unended that ran in the last turn, if that never ended.
	CutShort []*Record
	// Damaged counts the records that had to be skipped.
	Damaged int
}

// Restore reads a thread from its end back to its latest checkpoint, so it
// takes time and memory for the live context only.
func (s Store) Restore(id string) (Restored, error) { return s.restore(id, nil) }

// RestoreBefore is Restore as it will be after a rewind.
func (s Store) RestoreBefore(id string, cut Cut) (Restored, error) { return s.restore(id, &cut) }

func (s Store) restore(id string, cut *Cut) (Restored, error) {
	r, err := s.read(id)
	if err != nil {
		return Restored{}, err
	}
	defer r.close()
	r.cut = cut

	var restored Restored
	var batches [][]*model.Entry // the latest first
	var complete, stands bool    // the history, and Standing, are settled
	inLastTurn := true           // no turn's start or end has been seen
	settled := map[string]bool{} // commands whose last record has been seen
	for l := range r.live() {
		if complete && restored.Settings != nil {
			break
		}
		if complete && l.kind != Configured && l.kind != TurnStarted {
			continue
		}
		record := r.decode(l)
		if record == nil {
			continue
		}
		restored.CostUSD = max(restored.CostUSD, record.CostUSD)
		if inLastTurn && record.Type == TurnStarted {
			restored.CutShort = slices.DeleteFunc(slices.Clone(restored.Unended), func(r *Record) bool { return r.TurnID != record.TurnID })
		}
		inLastTurn = inLastTurn && record.Type != TurnStarted && record.Type != TurnEnded
		switch record.Type {
		case TurnStarted:
			record.Settings = &record.Frozen.Settings
			fallthrough
		case Configured:
			if restored.Settings == nil {
				restored.Settings, restored.EditorConfigs = record.Settings, record.EditorConfigs
			}
		case TurnEnded:
			if !stands {
				restored.Standing, stands = record.Standing, true
			}
		case Shown:
			if item := record.Item; item.Command != nil && !settled[item.ID] {
				settled[item.ID] = true
				if item.Command.ExitCode == nil && (item.Status == thread.Running || item.Command.TerminalID != 0) {
					item.Text = ""
					restored.Unended = append(restored.Unended, record)
				}
			}
		case Remembered, Compacted:
			batches, complete, stands = append(batches, record.Entries), record.Type == Compacted, true
		}
	}
	var history []*model.Entry
	for _, batch := range slices.Backward(batches) {
		// Two replies with nothing between them must not pass for one.
		if r.damaged > 0 && len(history) > 0 && len(batch) > 0 && history[len(history)-1].FromModel() && batch[0].FromModel() {
			history = append(history, &model.Entry{Kind: model.Context, Text: "A part of this conversation is lost here."})
		}
		history = append(history, batch...)
	}
	restored.History, restored.Damaged = model.Mend(history), r.damaged
	return restored, r.err
}
