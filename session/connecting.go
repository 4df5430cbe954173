package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
)

// connectPatience is how long work may wait for a machine before that is worth an item.
const connectPatience = time.Second

// awaitConnection waits for the machine and, if that takes a while, says so in
// the transcript. The calls of one step share an item.
func (st *stepContext) awaitConnection(ctx context.Context, s *stepEnvironment) (machine.Info, error) {
	shown := make(chan *feed.Item, 1)
	timer := time.AfterFunc(connectPatience, func() {
		defer close(shown)
		if id := s.EnvironmentID; s.waitShown.CompareAndSwap(false, true) {
			shown <- st.turn.show(thread.Item{Type: thread.ToolUse, EnvironmentID: id, Tool: &thread.ToolCall{
				Name: "wait_for_environment", Title: "Wait for " + id + " to connect", Arguments: fmt.Sprintf(`{"environment_id":%q}`, id),
			}})
		}
	})
	info, err := s.env.Info(ctx)
	if timer.Stop() {
		return info, err
	}
	if wait := <-shown; wait != nil {
		s.waitShown.Store(false)
		wait.Finish(func(it *thread.Item) {
			if errors.Is(err, context.Canceled) {
				it.Status = thread.Interrupted
			} else if err != nil {
				it.Status = thread.Failed // the call's own item gives the cause
			}
		})
	}
	return info, err
}

// unlessSilent runs a call that the user is waiting for and that is safe to give up. It fails within
// a second or two on a machine whose link has broken or stalled. A first connection is waited for.
func unlessSilent(ctx context.Context, env envs.Environment, call func(context.Context) error) error {
	if state := env.Status().State; state == thread.Idle || state == thread.Starting {
		return call(ctx)
	}
	watched, cancel := context.WithCancel(ctx)
	defer cancel()
	watched = env.UntilStall(watched, envs.GenerousSlack)
	err := call(watched)
	if err != nil && watched.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w %s: %w", envs.ErrUnreachable, env.ID(), cmp.Or(env.Status().Err, errors.New("it does not answer")))
	}
	return err
}

// answers comes before a call that must not be given up half-way.
func answers(ctx context.Context, env envs.Environment) error {
	return unlessSilent(ctx, env, func(ctx context.Context) error {
		_, err := env.Ping(ctx)
		return err
	})
}
