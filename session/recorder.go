package session

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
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
		r.usage.CacheWrite += usage.CacheWrite
		r.usage.Output += usage.Output
		r.usage.CostUSD += usage.CostUSD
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
		outcome.Error, outcome.Cause = r.err.Error(), causeOf(r.err)
	}
	return outcome
}

func causeOf(err error) thread.Cause {
	switch {
	case errors.Is(err, errTruncated):
		return thread.OutputLimit
	case errors.Is(err, model.ErrDeclined):
		return thread.ModelRefused
	case errors.Is(err, errBudgetSpent):
		return thread.BudgetSpent
	case errors.Is(err, errStuck):
		return thread.Stuck
	}
	return ""
}
