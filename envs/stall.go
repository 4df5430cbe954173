// Package stall cuts a wait short when the machine that it is for has stopped answering.
package envs

import (
	"context"
	"time"
)

// Generous is the slack for a rare wait, in which a busy machine must not pass for a stalled one.
const Generous = 500 * time.Millisecond

// A remote is an environment or a process on another machine.
type remote interface {
	UntilStall(ctx context.Context, slack time.Duration) context.Context
}

// Within returns a context that ends after limit or, if subject is on another machine,
// once that has been silent for two round trips, each lengthened by slack.
// Call it as subject is asked for something: before that, if the answer may take it long.
func Within(ctx context.Context, subject any, limit, slack time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	if far, ok := subject.(remote); ok {
		return far.UntilStall(ctx, slack), cancel
	}
	return ctx, cancel
}
