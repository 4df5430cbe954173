package session

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
	"agent-sidecar/session/rollout"
)

//go:embed prompts/compact.md
var compactPrompt string

// maxSqueezes bounds the compactions for one request that the model keeps refusing.
const maxSqueezes = 4

var errNoSummary = errors.New("the model wrote no summary")

// Compact starts a turn that replaces the history with a summary, and returns its id.
func (s *Session) Compact(prompt Prompt) (string, error) {
	if !s.rollout.Begun() {
		return "", thread.Errorf(thread.BadRequest, "there is nothing to compact yet")
	}
	return s.start(request{Prompt: prompt, job: func(ctx context.Context, t *turnContext) error {
		return t.compact(ctx, nil, roomIn(t.window().Tokens))
	}})
}

// roomIn is the bytes of text that should fit in so many tokens, with space for an answer.
func roomIn(tokens int) int { return max(tokens*5/2, history.MinRoom) }

// requestWithin is request, with a compaction first if the history is too long, or turns out to be.
func (t *turnContext) requestWithin(ctx context.Context, step *stepContext) (model.Response, error) {
	s := t.session
	if err := s.rollout.Flush(); err != nil {
		return model.Response{}, err
	}
	if err := t.makeRoom(ctx, step); err != nil {
		return model.Response{}, err
	}
	room := math.MaxInt
	for squeezes := 0; ; squeezes++ {
		reply, err := t.request(ctx, step)
		if err == nil {
			s.history.Counted(reply)
			step.warnOfWindow()
		}
		switch {
		case !errors.Is(err, model.ErrContextFull):
			return reply, err
		case step.spare() < minSpare:
			return reply, step.tooSmall()
		case squeezes == maxSqueezes || room == history.MinRoom:
			s.window.Forget()
			return reply, fmt.Errorf("the model has too little context even for a compacted thread: %w. To go on, %s", err, t.window().Fix())
		}
		t.log.Info("the context is full", "cause", err)
		room = max(min(room, roomIn(t.window().Tokens), model.Size(s.history.Entries()))*3/4, history.MinRoom)
		if err := t.compact(ctx, step, room); err != nil {
			s.window.Forget() // no shorter request went through, so length may not be the cause
			return reply, err
		}
	}
}

// makeRoom compacts a history that is getting too long, if that can help.
func (t *turnContext) makeRoom(ctx context.Context, step *stepContext) error {
	s := t.session
	full := func() bool { return s.history.Full(t.limits(), step.overhead()) }
	switch {
	case !full() || !s.window.Confirm(ctx) || !full(): // the server's answer may change the window
		return nil
	case step.spare() >= minSpare:
		return t.compact(ctx, step, roomIn(t.window().Tokens))
	case s.history.Tokens(step.overhead()) > t.window().Tokens:
		return step.tooSmall()
	}
	return nil
}

// condense replaces the history with one that takes well under room bytes.
// With a step, the model is briefed again at once.
func (t *turnContext) condense(ctx context.Context, step *stepContext, room int) (err error) {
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

	conversation := s.history.Conversation()
	summary, room, err = t.summarise(ctx, conversation, room)
	if step != nil && (errors.Is(err, errNoSummary) || errors.Is(err, model.ErrDeclined)) {
		// Every later turn would need this compaction, and fail in the same way.
		s.events.Publish(thread.Warning{ThreadID: s.id, Message: fmt.Sprintf("The thread goes on from excerpts of its earlier steps: %v.", err)})
		summary = history.Recount(conversation, room/4)
	} else if err != nil {
		return fmt.Errorf("compacting the thread: %w", err)
	}
	if step != nil {
		room = min(room, roomIn(step.spare()))
	}
	condensed, cut := history.Condense(conversation, summary, room)
	if cut {
		s.events.Publish(thread.Warning{ThreadID: s.id, Message: "Your message does not fit the model's context, so it sees only a part."})
	}
	s.history.Replace(condensed, func() []*model.Entry {
		if step == nil {
			return nil
		}
		return step.briefing()
	})
	entries := s.history.Entries()
	s.mu.Lock()
	s.contextTokens = model.EstimateTokens(entries)
	s.mu.Unlock()
	s.announce()
	return cmp.Or(s.rollout.Append(rollout.Record{Type: rollout.Compacted, TurnID: t.Ref.TurnID, Entries: entries}), s.rollout.Sync())
}

// summarise asks for notes on the history, and halves what it shows of it until
// the model takes it. It returns the room that this proved the model to have.
func (t *turnContext) summarise(ctx context.Context, conversation []*model.Entry, room int) (string, int, error) {
	view := replyView{turn: t}
	for {
		record := history.Recount(conversation, room)
		began := time.Now()
		reply, err := t.stream(ctx, model.Request{
			Model: t.modelInfo, Instructions: compactPrompt, TraceID: t.traceID,
			History: []*model.Entry{{Kind: model.User, Text: history.Element("record", record) + "\n\nWrite the notes now."}},
		}, func(event model.Event) {
			if event.Retry != nil {
				view.observe(event)
			}
		})
		t.account(time.Since(began), reply.Usage)
		if errors.Is(err, model.ErrContextFull) && min(room, len(record)) > history.MinRoom {
			room = max(min(room, len(record))/2, history.MinRoom)
			continue
		}
		notes := answerIn(reply.Entries)
		if err == nil && notes == "" {
			err = errNoSummary
		}
		return notes, room, err
	}
}
