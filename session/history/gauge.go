package history

import (
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// A gauge follows how full the model's context is.
type gauge struct {
	// The provider counted tokens for the first entries of the history.
	tokens, entries int
	// floor is the first count after a compaction, which another would not lower.
	floor     int
	compacted bool
}

func (g *gauge) note(usage thread.Usage, entries int) {
	g.tokens, g.entries = usage.Input+usage.Output, entries
	if g.tokens == 0 {
		g.entries = 0
	}
	if g.compacted {
		g.floor, g.compacted = usage.Input, false
	}
}

func (g *gauge) full(history []*model.Entry, info thread.ModelInfo) bool {
	tokens := g.tokens + model.EstimateTokens(history[g.entries:])
	return !g.compacted && tokens > info.CompactAt() && tokens > g.floor+info.CompactAt()/10
}
