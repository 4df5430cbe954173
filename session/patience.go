package session

import (
	"context"
	"time"

	"agent-sidecar/envs"
)

// patience is how long a step waits for news that it can do without.
type patience struct {
	// slack is how much later than usual an answer may come.
	slack time.Duration
	// limit holds for a machine that is alive, but slow to answer.
	limit time.Duration
}

var usualPatience = patience{slack: 25 * time.Millisecond, limit: time.Second}

// with returns a context that ends when env is no longer worth waiting for.
func (p patience) with(ctx context.Context, env envs.Environment) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, p.limit)
	if remote, ok := env.(interface {
		AwaitStall(context.Context, time.Duration)
	}); ok {
		go func() {
			defer cancel()
			remote.AwaitStall(ctx, p.slack)
		}()
	}
	return ctx, cancel
}
