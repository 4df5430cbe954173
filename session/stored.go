package session

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/rollout"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/terminal"
)

// Threads lists the stored threads that began in workspace, or all for "", the latest first.
func (h *Host) Threads(workspace machine.Path, limit int) ([]thread.Summary, error) {
	threads, err := h.store.List(workspace, limit)
	for i := range threads {
		if s, notOpen := h.Session(threads[i].ThreadID); notOpen == nil {
			threads[i].Status, threads[i].Commands = s.latestStatus(), len(s.terminals.List())
		}
	}
	return threads, err
}

// latestStatus is empty until a turn has run since the thread was opened.
func (s *Session) latestStatus() thread.Status {
	s.mu.Lock()
	latest := s.latest
	s.mu.Unlock()
	if latest == nil {
		return ""
	}
	return latest.recorder.outcome().Status
}

// Resume returns a thread, which it opens if need be. The start of an id is enough.
func (h *Host) Resume(threadID string) (*Session, error) {
	h.resuming.Lock()
	defer h.resuming.Unlock()
	if s, open := h.awaitClosing(threadID); open {
		return s, nil
	}
	threadID, err := h.store.Find(threadID)
	if err != nil {
		return nil, err
	}
	if s, open := h.awaitClosing(threadID); open {
		return s, nil
	}
	log, err := h.store.Open(threadID)
	if err != nil {
		return nil, refuse(err)
	}
	s, err := h.restore(log)
	if err != nil {
		return nil, refuse(cmp.Or(err, log.Close()))
	}
	return h.adopt(s)
}

// IsClosing reports whether Resume would have to wait for a thread to close.
func (h *Host) IsClosing(threadID string) bool {
	s, err := h.Session(threadID)
	return err == nil && s.ctx.Err() != nil
}

// awaitClosing returns a thread that is open. One that is closing is waited for, so that it can be opened anew.
func (h *Host) awaitClosing(threadID string) (_ *Session, open bool) {
	s, err := h.Session(threadID)
	if err == nil && s.ctx.Err() != nil {
		s.Close()
		return nil, false
	}
	return s, err == nil
}

func (h *Host) restore(log *rollout.Log) (*Session, error) {
	header := log.Header()
	restored, err := h.store.Restore(header.ThreadID)
	if err != nil {
		return nil, err
	}
	setup, err := h.load()
	if err != nil {
		return nil, err
	}
	var v settings.Version
	if restored.Settings == nil {
		v, err = settings.New(setup, header.Cwd, thread.Update{})
	} else {
		v, err = settings.Restore(setup, header.Cwd, *restored.Settings, restored.EditorConfigs)
	}
	if err != nil {
		return nil, err
	}

	s := newSession(h, log, v)
	s.title, s.planReady, s.contextTokens = header.Title, restored.PlanReady, restored.ContextTokens
	s.costUSD = restored.CostUSD
	s.reopened = reopenedNote(header, restored, s.resumeJobs())
	s.recordCrash(restored.CutShort)
	s.history.Restore(restored.History, restored.ContextTokens)
	if restored.Damaged > 0 {
		s.warn(fmt.Sprintf("Some of this thread's records are damaged, and were skipped (%d). The rest is intact.", restored.Damaged))
	}
	return s, nil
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
	var page thread.Page
	s.events.Look(func(ongoing []thread.Turn) { page, err = s.page(ongoing, before, limit) })
	return page, err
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
		return s.report(turnID)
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

// Delete closes a thread, stops its jobs and removes it for good, with its subagents' threads. A worktree with unmerged work stays.
func (h *Host) Delete(threadID string) error {
	jobs, err := h.erase(threadID)
	if err != nil {
		return err
	}
	if notice := h.dropWorktree(threadID); notice != "" {
		h.events.Publish(thread.Warning{Message: notice})
	}
	for _, id := range h.store.Subagents(threadID) {
		err = errors.Join(err, h.Delete(id))
	}
	return errors.Join(err, h.removeJobs(jobs))
}

// erase removes an open thread without letting go of its lock, since a client that follows it would open it again at once.
func (h *Host) erase(threadID string) (jobs []terminal.StoredJob, err error) {
	h.resuming.Lock()
	defer h.resuming.Unlock()
	erased := false
	eraseWith := func(remove func() error) {
		jobs, _ = h.jobsOf(threadID).Load() // `agent-sidecar jobs` finds them without their list
		erased, err = true, remove()
	}
	if s, notOpen := h.Session(threadID); notOpen == nil {
		s.closeWith(func() { eraseWith(s.rollout.Delete) })
	}
	if !erased {
		eraseWith(func() error { return h.store.Delete(threadID) })
	}
	return jobs, err
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*thread.Error](err)
	return ok && refusal.Kind == thread.NotFound
}
