package session

import (
	"math"
	"reflect"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
)

// record appends to the rollout. What cannot be written yet waits there, and
// stops the turn before its next model request or action.
func (s *Session) record(record rollout.Record) {
	if err := s.rollout.Append(record); err != nil {
		s.host.log.Warn("not saved yet", "thread", s.id, "error", err)
	}
}

// recordEvent stores an item before the editor hears of it. An action is stored
// when it starts too, which gives it its place and outlasts a crash.
func (s *Session) recordEvent(event thread.Event) {
	if s.IsSubagent() {
		defer s.subagent.observe(event)
	}
	switch e := event.(type) {
	case thread.ItemStarted:
		if kind := e.Item.Type; kind != thread.UserMessage && kind != thread.AgentMessage && kind != thread.Reasoning && kind != thread.Undone {
			s.record(rollout.Record{Type: rollout.Shown, TurnID: e.TurnID, Item: &e.Item})
		}
	case thread.ItemCompleted:
		if e.Item.Type == thread.UserMessage {
			s.edits.ledger.Heard(e.TurnID, e.Item.ID)
		}
		if e.Item.Status != thread.Discarded {
			s.record(rollout.Record{Type: rollout.Shown, TurnID: e.TurnID, Item: &e.Item})
		}
	}
}

// recordSettings stores what the next turn will run under. A thread that has had no turn is not stored.
func (s *Session) recordSettings() {
	if s.rollout.Begun() {
		s.record(s.withCost(settingsRecord(s.version())))
	}
}

func (s *Session) withCost(record rollout.Record) rollout.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	record.CostUSD = s.costUSD
	return record
}

func settingsRecord(v settings.Version) rollout.Record {
	return rollout.Record{Type: rollout.Configured, Settings: &v.Settings, EditorConfigs: v.EditorConfigs()}
}

// prepareRollout makes sure that a thread can be resumed once its editor has heard
// of a turn. The turn's own record has to wait for its machines to be surveyed.
func (s *Session) prepareRollout() {
	current := s.version()
	s.learnOwnSecrets(current)
	if !s.rollout.Begun() {
		s.record(settingsRecord(current))
	}
}

func (t *turnContext) recordStart() {
	s := t.session
	// Only now are the secrets known that the title may hold.
	if title := s.State().Title; title != "" && s.rollout.Header().Title == "" {
		_ = s.rollout.Rename(title) // a failed write waits, as in record
	}
	s.record(s.withCost(rollout.Record{Type: rollout.TurnStarted, TurnID: t.Ref.TurnID, Frozen: new(t.frozen()), EditorConfigs: t.EditorConfigs()}))
	if !reflect.DeepEqual(settingsRecord(t.Version), settingsRecord(s.version())) {
		s.recordSettings() // they changed while the turn was starting
	}
	if s.reopened != "" {
		t.appendHistory(&model.Entry{Kind: model.Context, Text: s.reopened})
		s.reopened = ""
	}
}

// appendHistory extends the history. A crash keeps all of the entries or none.
func (t *turnContext) appendHistory(entries ...*model.Entry) {
	if len(entries) > 0 {
		t.session.history.Append(entries...)
		t.session.record(rollout.Record{Type: rollout.Remembered, TurnID: t.Ref.TurnID, Entries: entries})
	}
}

func (t *turnContext) recordEnd(outcome thread.Outcome) {
	s := t.session
	if err := s.recordOutcome(t.Ref.TurnID, outcome); err != nil {
		s.events.Publish(thread.Warning{ThreadID: s.id, Message: err.Error() + ". What is unsaved is kept while the thread stays open."})
	}
	s.workers.Go(func() { s.trimUndoData(t.Config.UndoBudgetMB) })
}

func (s *Session) recordOutcome(turnID string, outcome thread.Outcome) error {
	s.mu.Lock()
	standing := rollout.Standing{ContextTokens: s.contextTokens, PlanReady: s.planReady}
	s.mu.Unlock()
	defer s.rollout.SyncSoon()
	return s.rollout.Append(s.withCost(rollout.Record{Type: rollout.TurnEnded, TurnID: turnID, Outcome: &outcome, Standing: standing}))
}

// trimUndoData keeps the undo data of all threads within the budget.
func (s *Session) trimUndoData(budgetMB int64) {
	budget := min(budgetMB, math.MaxInt64>>21) << 20
	if err := s.edits.ledger.Trim(budget, func() []string { return s.host.store.Subfolders("edits") }); err != nil {
		s.host.log.Warn("old undo data was not removed", "error", err)
	}
}

func (s *Session) closeRollout() {
	if err := s.rollout.Close(); err != nil {
		s.warn(err.Error() + ". Its latest part is lost.")
	}
}
