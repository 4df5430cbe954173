package session

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
)

//go:embed prompts/compact.md
var compactPrompt string

const (
	// maxSqueezes bounds the compactions for one request that the model keeps refusing.
	maxSqueezes = 4
	// minRoom is the smallest record that is worth a summary, in bytes.
	minRoom = 1 << 10
)

// Compact starts a turn that replaces the history with a summary, and returns its id.
func (s *Session) Compact(prompt Prompt) (string, error) {
	if !s.rollout.Begun() {
		return "", thread.Errorf(thread.BadRequest, "there is nothing to compact yet")
	}
	return s.start(request{Prompt: prompt, job: func(ctx context.Context, t *turnContext) error {
		return t.compact(ctx, nil, t.room())
	}})
}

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

// room is the bytes of text that should fit the model with space for an answer.
func (t *turnContext) room() int { return t.modelInfo.ContextWindow * 5 / 2 }

// askWithin is ask, with a compaction first if the history is too long, or turns out to be.
func (t *turnContext) askWithin(ctx context.Context, step *stepContext) (model.Response, error) {
	s := t.session
	if err := s.rollout.Flush(); err != nil {
		return model.Response{}, err
	}
	room := t.room()
	if s.gauge.full(s.history, t.modelInfo) {
		if err := t.compact(ctx, step, room); err != nil {
			return model.Response{}, err
		}
	}
	for squeezes := 0; ; squeezes++ {
		reply, err := t.ask(ctx, step)
		if err == nil {
			s.gauge.note(reply.Usage, len(s.history)+len(reply.Entries))
		}
		if !errors.Is(err, model.ErrContextFull) {
			return reply, err
		}
		if squeezes == maxSqueezes || squeezes > 0 && room == minRoom {
			return reply, fmt.Errorf("the model has too little context even for a compacted thread: %w", err)
		}
		room = max(min(room, model.Size(s.history))*3/4, minRoom)
		if err := t.compact(ctx, step, room); err != nil {
			return reply, err
		}
	}
}

// compact replaces the history with one that takes well under room bytes.
// With a step, the model is briefed again at once.
func (t *turnContext) compact(ctx context.Context, step *stepContext, room int) (err error) {
	s := t.session
	shown, summary := t.show(thread.Item{Type: thread.Compaction}), ""
	defer shown.Finish(func(it *thread.Item) {
		switch it.Text = summary; {
		case err != nil && ctx.Err() != nil:
			it.Status = thread.Interrupted
		case err != nil:
			it.Status, it.Error = thread.Failed, err.Error()
		}
	})

	s.maskUnsent()
	history := slices.DeleteFunc(slices.Clone(s.history), isBriefing)
	if summary, room, err = t.summarise(ctx, history, room); err != nil {
		return fmt.Errorf("compacting the thread: %w", err)
	}
	history, cut := condense(history, summary, room)
	if cut {
		s.out.send(thread.Warning{ThreadID: s.id, Message: "Your message does not fit the model's context, so it sees only a part."})
	}
	clear(s.briefed)
	if step != nil {
		history = append(step.briefing(), history...)
	}
	s.history, s.masked, s.gauge = history, 0, gauge{compacted: true}
	s.mu.Lock()
	s.contextTokens = model.EstimateTokens(history)
	s.mu.Unlock()
	s.announce()
	return cmp.Or(s.rollout.Append(rollout.Record{Type: rollout.Compacted, TurnID: t.id, Entries: history}), s.rollout.Sync())
}

// summarise asks for notes on the history, and halves what it shows of it until
// the model takes it. It returns the room that this proved the model to have.
func (t *turnContext) summarise(ctx context.Context, history []*model.Entry, room int) (string, int, error) {
	view := replyView{turn: t}
	for {
		record := recount(history, room)
		began := time.Now()
		reply, err := t.client.Stream(ctx, model.Request{
			Model: t.modelInfo, Instructions: compactPrompt, TraceID: t.traceID,
			History: []*model.Entry{{Kind: model.User, Text: element("record", record) + "\n\nWrite the notes now."}},
		}, func(event model.Event) {
			if event.Retry != nil {
				view.observe(event)
			}
		})
		t.recorder.requested(time.Since(began), reply.Usage)
		if errors.Is(err, model.ErrContextFull) && min(room, len(record)) > minRoom {
			room = max(min(room, len(record))/2, minRoom)
			continue
		}
		var notes []string
		for _, e := range reply.Entries {
			if e.Kind == model.Assistant {
				notes = append(notes, e.Text)
			}
		}
		if err == nil && len(notes) == 0 {
			err = errors.New("the model wrote no summary")
		}
		return strings.Join(notes, "\n\n"), room, err
	}
}
