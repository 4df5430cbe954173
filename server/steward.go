package server

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session"
)

// lingerTime is how long a thread keeps its commands when it has neither a turn nor a client. A window reloads in less.
const lingerTime = 30 * time.Second

// A steward looks after the threads that their clients have left. It tells the
// user when one needs them, and closes it once it has no work.
type steward struct {
	host    *session.Host
	log     *slog.Logger
	clients atomic.Int32 // connections
	// idle is closed once there is neither a client nor a thread.
	idle chan struct{}

	left map[*session.Session]*leftThread // belongs to run
}

// A leftThread has had a client, and has none now.
type leftThread struct {
	session.Standing           // at the last look
	busyAt           time.Time // when it last had a turn or a client
}

func (st *steward) init(host *session.Host, log *slog.Logger) {
	st.host, st.log, st.idle, st.left = host, log, make(chan struct{}), map[*session.Session]*leftThread{}
	st.clientCame() // the editor that started the sidecar
}

func (st *steward) clientCame() { st.clients.Add(1) }

func (st *steward) clientLeft() {
	st.clients.Add(-1)
	st.host.Stir()
}

func (st *steward) run(ctx context.Context) {
	for {
		var recheck <-chan time.Time
		if st.look(ctx); len(st.left) > 0 {
			recheck = time.After(time.Second)
		} else if st.clients.Load() == 0 && len(st.host.Sessions()) == 0 {
			close(st.idle)
			return
		}
		select {
		case <-st.host.Stirred():
		case <-recheck:
		case <-ctx.Done():
			return
		}
	}
}

func (st *steward) look(ctx context.Context) {
	left := map[*session.Session]*leftThread{}
	for _, open := range st.host.Sessions() {
		now, before := open.Standing(), st.left[open]
		if !now.Left {
			continue
		}
		if before == nil {
			before = &leftThread{busyAt: time.Now()}
		}
		if news := newsOf(before.Standing, now); news != "" {
			st.notify(ctx, now.Title, news+" To see it: agent-sidecar attach "+open.ID())
		}
		if now.Activity != thread.Open {
			before.busyAt = time.Now()
		}
		before.Standing = now
		if now.HasCommands && time.Since(before.busyAt) < lingerTime || !open.CloseIfIdle() {
			left[open] = before
		}
	}
	st.left = left
}

// newsOf says what the user would have seen in a client.
func newsOf(before, now session.Standing) string {
	switch {
	case now.Activity == thread.Asking && before.Activity != thread.Asking:
		return "Waits for your approval."
	case now.Unseen == "" || before.Unseen != "":
		return ""
	case now.Unseen == thread.Completed:
		return "Has finished."
	case now.Unseen == thread.Failed:
		return "Has failed."
	default:
		return "Was stopped."
	}
}
