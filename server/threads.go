package server

import (
	"cmp"
	"context"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

// inThread runs a handler's body on the open thread that it names.
func inThread[R any](s *server, threadID string, body func(*session.Session) (R, error)) (R, error) {
	open, err := s.host.Session(threadID)
	if err != nil {
		var none R
		return none, err
	}
	return body(open)
}

func (s *server) startThread(ctx context.Context, p wire.ThreadStartParams) (thread.State, error) {
	start := s.host.Start
	if p.Worktree {
		rpc.Async(ctx) // a checkout takes a while
		start = func(workspace machine.Path, update thread.Update) (*session.Session, error) {
			return s.host.StartInWorktree(ctx, workspace, update)
		}
	}
	started, err := start(cmp.Or(p.Workspace, s.workspace), p.Settings)
	if err != nil {
		return thread.State{}, err
	}
	return s.attach(ctx, started).State, nil
}

func (s *server) updateThread(_ context.Context, p wire.ThreadUpdateParams) (thread.State, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.State, error) {
		err := open.Update(p.Settings)
		return open.State(), err
	})
}

// closeThread begins in order, so that a resume right behind it opens the thread anew.
// A thread that other clients follow stays open for them.
func (s *server) closeThread(ctx context.Context, p wire.ThreadParams) (wire.Empty, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Empty, error) {
		a, attached := s.attached.find(p.ThreadID)
		if s.attached.expectEnd(p.ThreadID); attached && (open.State().OtherClients > 0 || open.IsSubagent()) {
			a.Leave()
		} else {
			open.BeginClose()
			rpc.Async(ctx)
			open.Close()
		}
		if attached {
			awaitLastEvent(ctx, a)
		}
		return wire.Empty{}, nil
	})
}

func (s *server) withdrawMessage(_ context.Context, p wire.MessageParams) (wire.Empty, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Empty, error) { return wire.Empty{}, open.Withdraw(p.ItemID) })
}
