package server

import (
	"context"
	"maps"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/terminal"
)

func (s *server) listTerminals(_ context.Context, p wire.ThreadParams) (wire.Terminals, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Terminals, error) {
		return wire.Terminals{Terminals: open.Terminals().List()}, nil
	})
}

func (s *server) attachTerminal(ctx context.Context, p wire.TerminalParams) (wire.Empty, error) {
	return s.watchTerminal(ctx, p, (*terminal.Table).Attach)
}

func (s *server) detachTerminal(ctx context.Context, p wire.TerminalParams) (wire.Empty, error) {
	return s.watchTerminal(ctx, p, (*terminal.Table).Detach)
}

func (s *server) watchTerminal(ctx context.Context, p wire.TerminalParams, change func(*terminal.Table, int, *feed.Subscription) error) (wire.Empty, error) {
	defer s.flushEvents(ctx, p.ThreadID)
	a, attached := s.attached.find(p.ThreadID)
	if !attached {
		return wire.Empty{}, thread.Errorf(thread.NotFound, "no thread with the id %q is open", p.ThreadID)
	}
	return wire.Empty{}, change(a.open.Terminals(), p.TerminalID, a.Subscription)
}

func (s *server) writeTerminal(ctx context.Context, p wire.TerminalWriteParams) (wire.Empty, error) {
	defer s.typing.wait(ctx, p.TerminalParams)()
	return s.inTerminal(p.TerminalParams, func(t *terminal.Terminal) error { return t.WriteAsUser(ctx, p.Data) })
}

func (s *server) resizeTerminal(ctx context.Context, p wire.TerminalResizeParams) (wire.Empty, error) {
	if p.Rows == 0 || p.Cols == 0 {
		return wire.Empty{}, thread.Errorf(thread.BadRequest, "rows and cols must be at least 1")
	}
	defer s.typing.wait(ctx, p.TerminalParams)()
	return s.inTerminal(p.TerminalParams, func(t *terminal.Terminal) error { return t.Resize(ctx, p.Size) })
}

func (s *server) killTerminal(ctx context.Context, p wire.TerminalParams) (wire.Empty, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Empty, error) {
		return wire.Empty{}, open.Terminals().Kill(ctx, p.TerminalID)
	})
}

func (s *server) inTerminal(p wire.TerminalParams, body func(*terminal.Terminal) error) (wire.Empty, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Empty, error) {
		t, err := open.Terminals().Live(p.TerminalID)
		if err != nil {
			return wire.Empty{}, err
		}
		return wire.Empty{}, body(t)
	})
}

// A sequencer keeps each terminal's keystrokes in order, without letting a
// terminal that does not read them hold up any other request.
type sequencer struct {
	last map[wire.TerminalParams]chan struct{}
}

// wait returns once the terminal's earlier requests are done. Its handler must be ordered.
func (q *sequencer) wait(ctx context.Context, key wire.TerminalParams) (done func()) {
	if q.last == nil {
		q.last = map[wire.TerminalParams]chan struct{}{}
	}
	maps.DeleteFunc(q.last, func(_ wire.TerminalParams, finished chan struct{}) bool {
		select {
		case <-finished:
			return true
		default:
			return false
		}
	})
	previous, finished := q.last[key], make(chan struct{})
	q.last[key] = finished
	rpc.Async(ctx)
	if previous != nil {
		<-previous
	}
	return func() { close(finished) }
}
