package session

import (
	"context"
	"errors"
	"fmt"
	"time"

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
