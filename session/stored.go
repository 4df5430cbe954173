package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/rollout"
)

// Threads lists the stored threads that began in workspace, or all for "", the latest first.
func (h *Host) Threads(workspace machine.Path, limit int) ([]thread.Summary, error) {
	return h.store.List(workspace, limit)
}

// Resume returns a thread, which it opens if need be. The start of an id is enough.
func (h *Host) Resume(threadID string) (*Session, error) {
	h.resuming.Lock()
	defer h.resuming.Unlock()
	if s, err := h.Session(threadID); err == nil {
		return s, nil
	}
	threadID, err := h.store.Find(threadID)
	if err != nil {
		return nil, err
	}
	if s, err := h.Session(threadID); err == nil {
		return s, nil
	}
	log, err := h.store.Open(threadID)
	if err != nil {
		return nil, refuse(err)
	}
	s, warnings, err := h.restore(log)
	if err != nil {
		return nil, refuse(cmp.Or(err, log.Close()))
	}
	if err := h.adopt(s); err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		s.warn(warning)
	}
	return s, nil
}

func (h *Host) restore(log *rollout.Log) (_ *Session, warnings []string, _ error) {
	header := log.Header()
	restored, err := h.store.Restore(header.ThreadID)
	if err != nil {
		return nil, nil, err
	}
	if restored.Damaged > 0 {
		warnings = append(warnings, fmt.Sprintf("Some of this thread's records are damaged, and were skipped (%d). The rest is intact.", restored.Damaged))
	}
	setup, err := h.load()
	if err != nil {
		return nil, nil, err
	}
	c, err := restoreConfiguration(setup, header.Cwd, restored)
	if err != nil && restored.Settings != nil {
		// Leaving out only the machine that is gone could make another the primary.
		warnings = append(warnings, fmt.Sprintf("This thread has no environment until you select some again: %v", err))
		restored.Settings.Environments = nil
		c, err = restoreConfiguration(setup, header.Cwd, restored)
	}
	if err != nil {
		return nil, nil, err
	}

	s := newSession(h, log, c)
	s.title, s.planReady, s.contextTokens = header.Title, restored.PlanReady, restored.ContextTokens
	s.history, s.reopened = restored.History, reopenedNote(header, restored)
	if s.contextTokens > 0 {
		s.gauge = gauge{tokens: s.contextTokens, entries: len(s.history)}
	}
	for _, e := range s.history {
		if isBriefing(e) {
			s.briefed[e.Name] = e.Text
		}
	}
	return s, warnings, nil
}

func restoreConfiguration(setup *setup, workspace machine.Path, restored rollout.Restored) (configuration, error) {
	stored := restored.Settings
	if stored == nil {
		return newConfiguration(setup, workspace, thread.Update{})
	}
	// Dynamic tools are left out: they belong to the editor that declared them, and this may be another.
	c, err := newConfiguration(setup, workspace, thread.Update{
		Mode: &stored.Mode, ApprovalPolicy: &stored.ApprovalPolicy, SandboxMode: &stored.SandboxMode, Network: &stored.Network,
		Environments: &[]thread.Selection{}, OutputSchema: stored.OutputSchema,
	})
	if err != nil {
		return c, err
	}
	// These stay even if the provider is gone: only the user sends a conversation to another.
	c.settings.Provider, c.settings.Model, c.settings.ReasoningEffort = stored.Provider, stored.Model, stored.ReasoningEffort

	// Each config comes from its owner again: the editor's as given, and the others as environments.toml is today.
	var owned []thread.Selection
	for id, config := range restored.EditorConfigs {
		owned = append(owned, thread.Selection{EnvironmentID: id, Config: config})
	}
	if c.environments, err = c.environments.Select(owned); err != nil {
		return c, err
	}
	selections := slices.Clone(stored.Environments)
	for i := range selections {
		selections[i].Config = thread.EnvironmentConfig{}
	}
	err = c.selectEnvironments(&selections)
	return c, err
}

// Fork opens a copy of a stored thread, up to the end of a turn or, for "", whole.
func (h *Host) Fork(threadID, turnID string) (*Session, error) {
	id, err := h.store.Fork(threadID, turnID)
	if err != nil {
		return nil, refuse(err)
	}
	s, err := h.Resume(id)
	if err != nil {
		return nil, cmp.Or(err, h.store.Delete(id))
	}
	return s, nil
}

// Read returns a thread's turns from before a given one or, for "", the latest.
func (h *Host) Read(threadID, before string, limit int) (thread.Page, error) {
	s, err := h.Session(threadID)
	if err != nil {
		return h.store.Page(threadID, before, limit)
	}
	ongoing, resume := s.out.pause()
	defer resume()
	return s.page(ongoing, before, limit)
}

// page lays the turns that are not over, with their running items, over the stored ones.
func (s *Session) page(ongoing []thread.Turn, before string, limit int) (thread.Page, error) {
	page, err := s.host.store.Page(s.id, before, limit)
	if isNotFound(err) && before == "" {
		err = nil // no turn has begun
	}
	for _, turn := range ongoing {
		if i := slices.IndexFunc(page.Turns, func(stored thread.Turn) bool { return stored.TurnID == turn.TurnID }); i >= 0 {
			page.Turns[i] = turn
		} else if turn.Status == thread.Running && before == "" {
			page.Turns = append(page.Turns, turn)
		}
	}
	return page, err
}

// Report returns the frozen rules of a turn or, for "", of the latest. The thread need not be open.
func (h *Host) Report(threadID, turnID string) (thread.TurnReport, error) {
	if s, err := h.Session(threadID); err == nil {
		if report, err := s.report(turnID); err == nil || !s.rollout.Begun() {
			return report, err
		}
	}
	return h.store.Report(threadID, turnID)
}

// Rename gives a thread, open or not, a title.
func (h *Host) Rename(threadID, title string) error {
	s, err := h.Session(threadID)
	if err != nil {
		return h.store.Rename(threadID, title)
	}
	if err := s.rollout.Rename(title); err != nil {
		return err
	}
	title = s.rollout.Header().Title
	s.mu.Lock()
	s.title = title
	s.mu.Unlock()
	s.announce()
	return nil
}

// Delete closes a thread and removes it for good.
func (h *Host) Delete(threadID string) error {
	s, notOpen := h.Session(threadID)
	if notOpen == nil {
		s.Close()
	}
	err := h.store.Delete(threadID)
	if notOpen == nil && isNotFound(err) {
		return nil // it had no turn, and so was not stored
	}
	return err
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*thread.Error](err)
	return ok && refusal.Kind == thread.NotFound
}
