package server

import (
	"cmp"
	"context"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

func (s *server) listThreads(ctx context.Context, p wire.ThreadListParams) (wire.Threads, error) {
	workspace := cmp.Or(p.Workspace, s.workspace)
	if p.All {
		workspace = ""
	}
	threads, err := s.host.Threads(workspace, p.Limit)
	if s.options.Share || s.options.StayBehind {
		s.directory.Annotate(ctx, threads)
	}
	return wire.Threads{Threads: threads}, err
}

func (s *server) resumeThread(ctx context.Context, p wire.ThreadParams) (wire.Snapshot, error) {
	if s.host.IsClosing(p.ThreadID) {
		rpc.Async(ctx)
	}
	open, err := s.host.Resume(p.ThreadID)
	if err != nil {
		return wire.Snapshot{}, err
	}
	return s.attach(ctx, open), nil
}

func (s *server) forkThread(ctx context.Context, p wire.TurnParams) (wire.Snapshot, error) {
	open, err := s.host.Fork(p.ThreadID, p.TurnID)
	if err != nil {
		return wire.Snapshot{}, err
	}
	return s.attach(ctx, open), nil
}

func (s *server) readThread(_ context.Context, p wire.ThreadReadParams) (thread.Page, error) {
	return s.host.Read(p.ThreadID, p.Before, p.Limit)
}

func (s *server) renameThread(_ context.Context, p wire.ThreadRenameParams) (wire.Empty, error) {
	return wire.Empty{}, s.host.Rename(p.ThreadID, p.Title)
}

func (s *server) deleteThread(ctx context.Context, p wire.ThreadParams) (wire.Empty, error) {
	s.attached.expectEnd(p.ThreadID)
	defer s.flushEvents(ctx, p.ThreadID)
	return wire.Empty{}, s.host.Delete(p.ThreadID)
}

func (s *server) compactThread(ctx context.Context, p wire.ThreadParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).Compact, session.Prompt{})
}
