package session

import (
	"slices"

	"agent-sidecar/internal/thread"
)

// A Standing says whether a thread has work, and whether anybody is looking.
type Standing struct {
	thread.Presence
	Title string
	// Left means that it has had a client, and has none now.
	Left bool
	// Unseen is how the latest turn ended, if no client has been there since.
	Unseen thread.Status
	// HasCommands means that closing the thread would end a process.
	HasCommands bool
}

// Standing describes the thread as it is now.
func (s *Session) Standing() Standing {
	asks := s.approvals.Waiting()
	hasCommands := slices.ContainsFunc(s.terminals.List(), func(t thread.Terminal) bool { return t.JobID == "" })
	s.mu.Lock()
	defer s.mu.Unlock()
	standing := Standing{Presence: thread.Presence{Activity: thread.Open, Clients: len(s.attached)}, Title: s.title, Left: s.isLeftLocked(), HasCommands: hasCommands}
	switch {
	case asks:
		standing.Activity = thread.Asking
	case s.unfinishedLocked() != nil:
		standing.Activity = thread.Working
	case s.leftIn != nil:
		standing.Unseen = s.leftIn.recorder.outcome().Status
	}
	return standing
}

// unfinishedLocked returns the turn that has no outcome yet. That includes one
// which takes no more messages, but still stores its work or fetches a mirror's changes.
func (s *Session) unfinishedLocked() *turnContext {
	if s.latest != nil && s.latest.recorder.outcome().Status == thread.Running {
		return s.latest
	}
	return nil
}

func (s *Session) isLeftLocked() bool { return s.hadClient && !s.IsSubagent() && len(s.attached) == 0 }

// CloseIfIdle closes a thread that its clients have left, unless a turn runs. It reports whether it did.
func (s *Session) CloseIfIdle() bool {
	s.mu.Lock()
	idle := s.isLeftLocked() && s.unfinishedLocked() == nil
	if idle {
		s.cancel()
	}
	s.mu.Unlock()
	if idle {
		s.Close()
	}
	return idle
}

// Stirred receives after the Standing of a thread may have changed, and after Stir. It is for one receiver.
func (h *Host) Stirred() <-chan struct{} { return h.stirred }

// Stir wakes the receiver of Stirred.
func (h *Host) Stir() {
	select {
	case h.stirred <- struct{}{}:
	default:
	}
}
