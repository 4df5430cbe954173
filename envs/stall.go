package envs

import (
	"context"
	"time"
)

// GenerousSlack is the slack for a rare wait, in which a busy machine must not pass for a stalled one.
const GenerousSlack = 500 * time.Millisecond

// A StallWatcher notices that its machine has stopped answering, sooner than missed heartbeats would show it.
type StallWatcher interface {
	// UntilStall returns a child of ctx that ends once the machine has been silent for two
	// round trips, each lengthened by slack. This machine never stalls. ctx must end.
	UntilStall(ctx context.Context, slack time.Duration) context.Context
}

// UntilStall returns a context that ends after limit, or sooner if the machine of subject stalls.
// Call it as subject is asked for something: before that, if the answer may take it long.
func UntilStall(ctx context.Context, subject StallWatcher, limit, slack time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	return subject.UntilStall(ctx, slack), cancel
}

// Outlasting returns a context that ends some time after ctx does, for an answer that is still worth having after an interrupt.
func Outlasting(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}
