package session

import (
	"cmp"
	"context"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
)

// A recorder notes where a turn's time and tokens went, and how it ended.
type recorder struct {
	began time.Time

	mu             sync.Mutex // guards the rest
	model, tools   time.Duration
	waiting, retry time.Duration
	questions      int // open now; overlapping waits count once
	askedAt        time.Time
	steps, retries int
	usage          thread.Usage
	status         thread.Status
	err            error
	endedAt        time.Time
}

func (r *recorder) note(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *recorder) requested(took time.Duration, usage thread.Usage) {
	r.note(func() {
		r.steps++
		r.model += took
		r.usage.Input += usage.Input
		r.usage.CachedInput += usage.CachedInput
		r.usage.Output += usage.Output
	})
}

func (r *recorder) retried(wait time.Duration) {
	r.note(func() { r.retries, r.retry = r.retries+1, r.retry+wait })
}

func (r *recorder) ranTools(took time.Duration) { r.note(func() { r.tools += took }) }

// asking notes a wait for the user, which lasts until answered is called.
func (r *recorder) asking() (answered func()) {
	r.note(func() {
		if r.questions++; r.questions == 1 {
			r.askedAt = time.Now()
		}
	})
	return func() {
		r.note(func() {
			if r.questions--; r.questions == 0 && r.status == "" {
				r.waiting += time.Since(r.askedAt)
			}
		})
	}
}

func (r *recorder) ended(status thread.Status, err error) {
	r.note(func() { r.status, r.err, r.endedAt = status, err, time.Now() })
}

func (r *recorder) outcome() thread.Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome := thread.Outcome{Status: cmp.Or(r.status, thread.Running), Usage: r.usage, Timing: thread.Timing{
		TotalMs:   cmp.Or(r.endedAt, time.Now()).Sub(r.began).Milliseconds(),
		ModelMs:   max(r.model-r.retry, 0).Milliseconds(),
		ToolsMs:   max(r.tools-r.waiting, 0).Milliseconds(),
		WaitingMs: r.waiting.Milliseconds(), RetryMs: r.retry.Milliseconds(),
		Steps: r.steps, Retries: r.retries,
	}}
	if r.err != nil {
		outcome.Error = r.err.Error()
	}
	return outcome
}

// warnOnce remembers what the user has been told.
type warnOnce struct{ told sync.Map }

func (w *warnOnce) first(message string) bool {
	_, told := w.told.LoadOrStore(message, true)
	return !told
}

// answers holds the first config that each owner gave during a turn.
type answers struct {
	mu      sync.Mutex // guards the rest
	configs map[string]thread.EnvironmentConfig
	given   signal
}

func (a *answers) give(id string, config thread.EnvironmentConfig) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, ok := a.configs[id]; ok || config.State == thread.ConfigPending {
		return
	}
	if a.configs == nil {
		a.configs = map[string]thread.EnvironmentConfig{}
	}
	a.configs[id] = config
	a.given.raise()
	a.given = signal{}
}

func (a *answers) get(id string) (thread.EnvironmentConfig, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	config, ok := a.configs[id]
	return config, ok
}

func (a *answers) await(ctx context.Context, id string) (thread.EnvironmentConfig, error) {
	for {
		a.mu.Lock()
		config, ok := a.configs[id]
		given := a.given.wait()
		a.mu.Unlock()
		if ok {
			return config, nil
		}
		select {
		case <-given:
		case <-ctx.Done():
			return config, context.Cause(ctx)
		}
	}
}

// An inbox holds the user's messages until the turn's next step.
type inbox struct {
	mu       sync.Mutex // guards the rest
	messages []Prompt
	arrived  signal
}

func (in *inbox) put(message Prompt) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.messages = append(in.messages, message); len(in.messages) == 1 {
		in.arrived.raise()
	}
}

func (in *inbox) take() (messages []Prompt) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.messages) > 0 {
		messages, in.messages, in.arrived = in.messages, nil, signal{}
	}
	return messages
}

// waiting is closed while there is a message.
func (in *inbox) waiting() <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.arrived.wait()
}

// A signal is a channel that is made on first use. Its user supplies the lock.
type signal struct{ ch chan struct{} }

func (s *signal) wait() chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) raise() { close(s.wait()) }

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
