package session

import (
	"errors"
	"fmt"
	"sync/atomic"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

var errBudgetSpent = errors.New("the turn has used up its budget")

// A budget ends a turn before the request that would go past it.
type budget struct {
	thread.Budget
	unreported atomic.Int64 // an estimate of the tokens that the server did not count
}

// estimate makes up for a server that reports no usage. history ends with the reply.
func (b *budget) estimate(reply model.Response, history func() []*model.Entry) {
	if b.Tokens > 0 && reply.Usage.Input+reply.Usage.Output == 0 {
		b.unreported.Add(int64(len(systemPrompt)/4 + model.EstimateTokens(history())))
	}
}

func (b *budget) check(soFar thread.Outcome) error {
	switch tokens := soFar.Usage.Input + soFar.Usage.Output + int(b.unreported.Load()); {
	case b.Steps > 0 && soFar.Timing.Steps >= b.Steps:
		return fmt.Errorf("%w of %d steps", errBudgetSpent, b.Steps)
	case b.Tokens > 0 && tokens >= b.Tokens:
		return fmt.Errorf("%w of %d tokens, with %d", errBudgetSpent, b.Tokens, tokens)
	}
	return nil
}
