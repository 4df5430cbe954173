package session

import (
	"context"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

const (
	// A wait is reported after firstReport, then each time it has doubled, and at least every slowestReport.
	firstReport   = 10 * time.Second
	slowestReport = time.Minute
)

// A watchedClient reports how long a model has shown nothing, and 0 when such a wait is over.
type watchedClient struct {
	model.Client
	report func(waited time.Duration)
}

func (t *turnContext) reportWait(waited time.Duration) {
	t.session.events.Publish(thread.Waiting{TurnRef: t.Ref, WaitedMs: waited.Milliseconds()})
}

func (c watchedClient) Stream(ctx context.Context, req model.Request, observe func(model.Event)) (model.Response, error) {
	s := &silence{report: c.report}
	s.begin(0)
	defer s.end()
	return c.Client.Stream(ctx, req, func(event model.Event) {
		s.end() // a slow editor is not a silent model
		observe(event)
		if event.Retry != nil {
			s.begin(event.Retry.Wait)
		} else {
			s.begin(0)
		}
	})
}

type silence struct {
	report func(time.Duration)

	mu       sync.Mutex // guards the rest, and orders the reports
	timer    *time.Timer
	since    time.Time // zero between waits
	reported bool
}

func (s *silence) begin(after time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = time.Now().Add(after)
	if s.timer == nil {
		s.timer = time.AfterFunc(after+firstReport, s.grow)
	} else {
		s.timer.Reset(after + firstReport)
	}
}

func (s *silence) grow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waited := time.Since(s.since).Truncate(time.Second); !s.since.IsZero() && waited >= firstReport {
		s.reported = true
		s.report(waited)
		s.timer.Reset(min(waited, slowestReport))
	}
}

func (s *silence) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer.Stop()
	if s.reported {
		s.report(0)
	}
	s.since, s.reported = time.Time{}, false
}
