package session

import (
	"context"
	"slices"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
)

// Rewind returns the files and the conversation to before one of the user's messages, and gives that back.
// Unless every file that is not in doubt can be returned, the conversation stays as it is, and the error says why.
func (s *Session) Rewind(ctx context.Context, itemID string) ([]thread.Input, thread.Undo, error) {
	release, err := s.holdTurns(ctx)
	if err != nil {
		return nil, thread.Undo{}, err
	}
	defer release()
	if err := s.rollout.Flush(); err != nil {
		return nil, thread.Undo{}, err
	}
	message, err := s.host.store.Message(s.id, itemID)
	if err != nil {
		return nil, thread.Undo{}, err
	}
	earlier, err := s.host.store.RestoreBefore(s.id, message.Cut)
	if err != nil {
		return nil, thread.Undo{}, err
	}
	for _, turnID := range message.Turns {
		s.terminals.Stop(s.terminals.StartedIn(turnID)) // the model would not know of them
	}

	s.recoverLosses(ctx, nil)
	s.edits.mu.Lock()
	defer s.edits.mu.Unlock()
	ids, err := s.edits.ledger.Since(message.Turns, message.Steering)
	if err != nil {
		return nil, thread.Undo{}, err
	}
	undo, through, err := s.edits.ledger.UndoAll(ctx, machines{s}, ids)
	if through {
		err = s.rollout.AllowRewinds()
	}
	if err != nil || !through {
		return nil, thread.Undo{}, s.abandonRewind(undo, err)
	}

	undo.Summary = "Rewound the conversation. " + undo.Summary
	if own, err := s.ownTurns(); err == nil && !slices.Contains(own, message.TurnID) {
		undo.Summary += "\nWhat was changed before this thread was forked remains: only its original can undo that."
	}
	if err := s.cutConversation(message.Cut, earlier); err != nil {
		undo.Summary += "\nThe rewind holds while the thread stays open, but " + err.Error() + "."
	}
	s.edits.ledger.Rewound(ids, message.Since)
	s.showUndo(undo.Summary)
	s.announce()
	return message.Input, undo, nil
}

// abandonRewind tells the user how far a rewind has come.
func (s *Session) abandonRewind(undo thread.Undo, cause error) error {
	summary := "The conversation was not rewound. " + undo.Summary + "\n"
	if cause != nil {
		summary += "It stopped because " + cause.Error() + "."
	} else {
		summary += "Rewind again once that is settled. Undo offers the earlier version of such a file, and redo brings back what was reverted."
	}
	s.showUndo(summary)
	return thread.Errorf(thread.Conflicted, "%s", summary)
}

// cutConversation goes on from an earlier history. An error means that this is not on the disk yet.
func (s *Session) cutConversation(cut rollout.Cut, earlier rollout.Restored) error {
	s.history = history.New(s.secrets.Mask)
	s.history.Restore(earlier.History, earlier.ContextTokens)
	if earlier.ContextTokens == 0 {
		earlier.ContextTokens = model.EstimateTokens(earlier.History)
	}
	s.mu.Lock()
	s.latest, s.planReady, s.contextTokens = nil, earlier.PlanReady, earlier.ContextTokens
	s.mu.Unlock()

	s.record(rollout.Record{Type: rollout.Rewound, TurnID: cut.TurnID, ItemID: cut.Steering})
	if cut.Steering != "" {
		_ = s.recordOutcome(cut.TurnID, thread.Outcome{Status: thread.Interrupted}) // Sync reports it
	}
	s.changing.Lock()
	s.recordSettings() // they stay as they are
	s.changing.Unlock()
	return s.rollout.Sync()
}
