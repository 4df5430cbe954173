package history

import (
	"cmp"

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

// level is the tokens of the next request. A count includes the overhead of instructions and tools.
func (g *gauge) level(history []*model.Entry, overhead int) int {
	return cmp.Or(g.tokens, overhead) + model.EstimateTokens(history[g.entries:])
}

func (g *gauge) full(tokens int, info thread.ModelInfo) bool {
	return !g.compacted && tokens > info.CompactAt() && tokens > min(g.floor+info.CompactAt()/10, info.ContextWindow)
}
