package window

import (
	"context"
	"time"

	"agent-sidecar/session/model"
)

const (
	// askTimeout bounds a question to the server.
	askTimeout = 5 * time.Second
	// headStart is how long after the question a reply still waits for its answer. Real models take longer than that.
	headStart = 500 * time.Millisecond
)

// A Tracker follows the window of one thread's model. It asks the server beside the
// thread's requests, not before them. It belongs to whichever turn is running, and has no lock.
type Tracker struct {
	cache    Cache
	lifetime context.Context

	server       model.WindowSource
	name, origin string
	declared     Window

	report model.WindowReport
	recent bool // the cache holds report, and has not expired
	// unloaded means that report is from the last time that the model ran.
	unloaded bool
	answer   chan model.WindowReport // of the open question; closed if it failed
	askedAt  time.Time

	observed int // a limit that the server has shown, and not reported
	cutAt    int // the count to which the server cuts a prompt, if that is always the same
	last     count
	counting counting
}

// NewTracker returns a Tracker whose questions end with lifetime.
func NewTracker(lifetime context.Context, cache Cache) *Tracker {
	return &Tracker{cache: cache, lifetime: lifetime}
}

// Use begins a turn with a model.
func (t *Tracker) Use(server model.WindowSource, name string, declared Window) {
	if origin := server.Origin(name); origin != t.origin || declared != t.declared {
		*t = Tracker{cache: t.cache, lifetime: t.lifetime, name: name, origin: origin, declared: declared}
		t.report, t.recent = t.cache.Load(origin)
	}
	t.server = server
	// A server that the user runs may have been restarted with another window.
	if t.poll(); !t.recent || t.report.Server != "" {
		t.ask()
	}
}

// Window returns what is known by now.
func (t *Tracker) Window() Window {
	t.poll()
	w := t.declared.With(t.report)
	if 0 < t.observed && t.observed < w.Tokens {
		return Window{Tokens: t.observed, Source: Observed, Server: w.Server}
	}
	return w
}

// Confirm waits for the server's answer, as is worth it before a compaction or a failure.
// It reports false if the window will only be known once a request has made the server load the model.
func (t *Tracker) Confirm(ctx context.Context) bool {
	t.await(ctx, askTimeout)
	return !t.unloaded
}

// Refresh is Confirm, but asks the server even if its last answer is recent.
func (t *Tracker) Refresh(ctx context.Context) bool {
	t.ask()
	return t.Confirm(ctx)
}

// Forget drops what was only observed, so that a server that the user has mended gets another chance.
func (t *Tracker) Forget() { t.observed, t.cutAt = 0, 0 }

func (t *Tracker) ask() {
	if t.answer != nil {
		return
	}
	answer, server, name, lifetime := make(chan model.WindowReport, 1), t.server, t.name, t.lifetime
	t.answer, t.askedAt = answer, time.Now()
	go func() {
		defer close(answer)
		ctx, cancel := context.WithTimeout(lifetime, askTimeout)
		defer cancel()
		if report, err := server.AskWindow(ctx, name); err == nil {
			answer <- report
		}
	}()
}

func (t *Tracker) poll() {
	select {
	case report, ok := <-t.answer:
		t.adopt(report, ok)
	default:
	}
}

// await waits until the open question, if any, is answered or is that old.
func (t *Tracker) await(ctx context.Context, age time.Duration) {
	if t.poll(); t.answer == nil {
		return
	}
	select {
	case report, ok := <-t.answer:
		t.adopt(report, ok)
	case <-time.After(time.Until(t.askedAt.Add(age))):
	case <-ctx.Done():
	}
}

func (t *Tracker) adopt(report model.WindowReport, answered bool) {
	t.answer, t.unloaded = nil, report.Unloaded()
	if !answered || t.unloaded && report.Server == t.report.Server {
		return
	}
	if report != t.report {
		t.Forget()
	}
	if report != t.report || !t.recent {
		t.cache.store(t.origin, report)
	}
	t.report, t.recent = report, true
}

// catchUp learns the window that a reply was written under.
func (t *Tracker) catchUp(ctx context.Context) {
	if !t.server.Hosted() {
		t.await(ctx, headStart)
	}
	if t.unloaded {
		t.Refresh(ctx)
		t.unloaded = false // if it still does not say, asking at every step will not help
	}
}
