package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
)

const (
	firstPause = 100 * time.Millisecond
	maxPause   = 10 * time.Second
	// pingInterval keeps NATs and proxies from forgetting a quiet connection.
	pingInterval = 20 * time.Second
)

// An Executor is a machine that dials out in order to be reached.
type Executor struct {
	Registry
	// Serve speaks to one client, and returns once it has closed the transport.
	Serve func(rpc.Transport)
	// Report hears nil whenever the executor has become reachable, and otherwise why it is not.
	Report func(error)
}

// stayConnected dials, serves, and begins again, until ctx ends. It gives up
// only if its credentials are refused before they have ever been accepted:
// later there may be running work to keep alive.
func (e *Executor) stayConnected(ctx context.Context, dial func() (_ *websocket.Conn, serve func() error, _ error)) error {
	accepted, reported := false, ""
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		conn, serve, err := dial()
		if err == nil {
			accepted, reported = true, ""
			e.Report(nil)
			began := time.Now()
			if err = hold(ctx, conn, serve); time.Since(began) > time.Second {
				pause = firstPause
			}
		}
		status, refused := errors.AsType[*transport.StatusError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case refused && !accepted && (status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden):
			return fmt.Errorf("cannot register %s: %w", e.EnvironmentID, err)
		case err.Error() != reported:
			reported = err.Error()
			e.Report(err)
		}
		if !sleep(ctx, pause-rand.N(pause/2)) {
			return nil
		}
	}
}

// hold runs serve, and closes conn under it when ctx ends or a ping goes unanswered.
func hold(ctx context.Context, conn *websocket.Conn, serve func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for alive := true; alive; {
			alive = sleep(ctx, pingInterval) && answersPing(ctx, conn, 2*pingInterval)
		}
		_ = conn.CloseNow()
	}()
	err := serve()
	cancel()
	<-closed
	return err
}

func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

func answersPing(ctx context.Context, conn *websocket.Conn, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return conn.Ping(ctx) == nil
}
