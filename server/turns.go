package server

import (
	"context"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

// begin starts a turn in one of the ways there are, and holds its events back
// until the editor has been told its id.
func (s *server) begin(ctx context.Context, threadID string, start func(*session.Session, session.Prompt) (string, error), prompt session.Prompt) (wire.TurnResult, error) {
	return inThread(s, threadID, func(open *session.Session) (wire.TurnResult, error) {
		s.holdEvents(ctx, threadID)
		if len(prompt.Input) > 0 {
			prompt.ItemID = thread.NewID()
		}
		prompt.Last = prompt.Last && open.State().OtherClients == 0
		id, err := start(open, prompt)
		return wire.TurnResult{TurnID: id, ItemID: prompt.ItemID}, err
	})
}

func (s *server) startTurn(ctx context.Context, p wire.TurnStartParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).StartTurn, session.Prompt{Input: p.Input, Settings: p.Settings, Metadata: p.Metadata, Editor: p.Editor, Last: p.Last, Budget: p.Budget})
}

func (s *server) steerTurn(ctx context.Context, p wire.TurnSteerParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).Steer, session.Prompt{Input: p.Input, Editor: p.Editor})
}

func (s *server) continueTurn(ctx context.Context, p wire.ThreadUpdateParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).Continue, session.Prompt{Settings: p.Settings})
}

func (s *server) retryTurn(ctx context.Context, p wire.TurnRetryParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).Retry, session.Prompt{Settings: p.Settings, Last: p.Last, Budget: p.Budget})
}

func (s *server) executePlan(ctx context.Context, p wire.ThreadParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).ExecutePlan, session.Prompt{})
}

func (s *server) reviewCode(ctx context.Context, p wire.CodeReviewParams) (wire.TurnResult, error) {
	if p.Command != "" {
		p.ReviewTarget = thread.ParseReviewTarget(p.Command)
	}
	return s.begin(ctx, p.ThreadID, func(open *session.Session, prompt session.Prompt) (string, error) {
		return open.ReviewCode(prompt, p.ReviewTarget)
	}, session.Prompt{Budget: p.Budget})
}

func (s *server) applyWorktree(ctx context.Context, p wire.ThreadParams) (wire.TurnResult, error) {
	return s.begin(ctx, p.ThreadID, (*session.Session).ApplyWorktree, session.Prompt{})
}

func (s *server) interruptTurn(_ context.Context, p wire.ThreadParams) (wire.Empty, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.Empty, error) {
		open.Interrupt()
		return wire.Empty{}, nil
	})
}

func (s *server) turnContext(_ context.Context, p wire.TurnParams) (thread.TurnReport, error) {
	return s.host.Report(p.ThreadID, p.TurnID)
}
