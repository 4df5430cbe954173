package window

import (
	"context"
	"fmt"
	"slices"

	"agent-sidecar/session/model"
)

// leastCount is the smallest count that is believed. No server's window is
// smaller, so one that says less does not count, or leaves out what it had cached.
const leastCount = 1024

// A count is what the server counted for a request that it took whole.
type count struct {
	tokens, overhead int
	entries          int
	final            *model.Entry // the last of those entries
}

// extendedBy reports whether req goes on from the request that was counted.
func (c count) extendedBy(req *model.Request) bool {
	return c.entries > 0 && c.entries <= len(req.History) && req.History[c.entries-1] == c.final
}

// estimate guesses the tokens of req, from the last count where that still applies.
func (c count) estimate(req *model.Request) int {
	if c.extendedBy(req) {
		return c.tokens + req.Overhead() - c.overhead + model.EstimateTokens(req.History[c.entries:])
	}
	return req.Overhead() + model.EstimateTokens(req.History)
}

// fallsShort reports whether the server cannot have read all of req, if it counted tokens.
func (c count) fallsShort(req *model.Request, tokens int) bool {
	if tokens < leastCount || tokens >= c.estimate(req) {
		return false
	}
	if !c.extendedBy(req) {
		// Tools are left out, as some chat templates have no place for them.
		return tokens < model.LeastTokens(&model.Entry{Text: req.Instructions})+model.LeastTokens(req.History...)
	}
	least := c.tokens - c.tokens/100 + model.LeastTokens(req.History[c.entries:]...) - 2*max(c.overhead-req.Overhead(), 0)
	for _, e := range req.History[:c.entries] {
		// A server may stop counting old reasoning and images at any time. A call's state may hold reasoning too.
		if least -= len(e.Opaque); e.Kind == model.Reasoning || len(e.Images) > 0 {
			least -= 2 * model.EstimateTokens([]*model.Entry{e})
		}
	}
	return tokens < least
}

// Check returns an error that matches model.ErrContextFull if a reply, though the
// server gave it without complaint, was written without all of req in view or was cut off by the window.
// repeat makes the same request again, and returns its count of input tokens.
func (t *Tracker) Check(ctx context.Context, req *model.Request, reply model.Response, repeat func() (int, error)) error {
	t.catchUp(ctx)
	w, usage, sent := t.Window(), reply.Usage, t.last.estimate(req)
	// A vendor's service refuses what is too long, and its counts may leave out what it has cached.
	trusted := (w.Source == Listed || w.Source == BuiltIn && t.server.Hosted()) && sent < w.Tokens
	brim := w.Tokens - w.Tokens/100
	switch {
	case w.Enforced && (sent > w.Tokens || usage.Input >= brim):
		return overflow("about %d tokens were sent, and the window is %v", sent, w)
	case t.cutAt > 0 && usage.Input == t.cutAt:
		return overflow("the server read %d tokens, just as when it last cut a prompt", usage.Input)
	case !trusted && t.counting != countsUncached && t.last.fallsShort(req, usage.Input):
		if cut, err := t.confirmCut(usage.Input, repeat); err != nil || !cut {
			return err
		}
		if t.Refresh(ctx); t.Window() == w && (!w.Enforced || sent < w.Tokens/2) {
			t.observed = max(usage.Input, t.last.tokens, min(sent*3/4, 2*usage.Input))
			if usage.Input >= t.last.tokens {
				t.cutAt = usage.Input
			}
		}
		return overflow("about %d tokens were sent, and the server read only %d", sent, usage.Input)
	case reply.Truncated && w.Tokens >= Workable && 2*usage.Output > w.Tokens-req.Overhead():
		// The reply itself filled the window, so a shorter history would not help.
	case (reply.Truncated || w.Enforced) && usage.Input+usage.Output >= brim:
		// A server that goes on past its window makes room by forgetting the start of the prompt.
		return overflow("the reply ran into the end of the window of %v", w)
	}
	if n := len(req.History); usage.Input >= leastCount && 2*usage.Input > sent && n > 0 {
		t.last = count{tokens: usage.Input, overhead: req.Overhead(), entries: n, final: req.History[n-1]}
	}
	return nil
}

// counting is what a server's count of input tokens covers.
type counting int

const (
	countsUnknown counting = iota
	countsAll
	countsUncached
)

// confirmCut tells a server that has cut a prompt from one that leaves its cache out of
// the count. The first counts a repeated request as before, and the second as almost nothing.
func (t *Tracker) confirmCut(counted int, repeat func() (int, error)) (bool, error) {
	if t.counting == countsUnknown && t.report.Server == "" {
		again, err := repeat()
		if err != nil {
			return false, err
		}
		if t.counting = countsAll; again < counted/2 {
			t.counting = countsUncached
		}
	}
	return t.counting != countsUncached, nil
}

func overflow(format string, args ...any) error {
	return fmt.Errorf("%w: %s", model.ErrContextFull, fmt.Sprintf(format, args...))
}

// Refused notes that the server has refused req as too long, so that later requests stay smaller.
func (t *Tracker) Refused(ctx context.Context, req *model.Request) {
	t.Refresh(ctx)
	// Images can be too many bytes without being many tokens.
	hasImages := slices.ContainsFunc(req.History, func(e *model.Entry) bool { return len(e.Images) > 0 })
	if limit := t.last.estimate(req) * 9 / 10; !hasImages && Workable <= limit && limit < t.Window().Tokens && !t.Window().Enforced {
		t.observed = limit
	}
}
