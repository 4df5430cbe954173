package session

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/model"
)

//go:embed prompts/system.md
var systemPrompt string

// request makes a step's model request, and shows the reply as it streams.
func (t *turnContext) request(ctx context.Context, step *stepContext) (model.Response, error) {
	s := t.session
	request := model.Request{
		Model: t.modelInfo, Effort: t.Settings.ReasoningEffort, Instructions: systemPrompt,
		History: s.history.Entries(), Memo: s.history.Memo(), OutputSchema: t.Settings.OutputSchema,
		CacheKey: s.id, TraceID: t.traceID,
	}
	for _, tool := range step.tools {
		request.Tools = append(request.Tools, tool.Tool)
	}

	view := replyView{turn: t}
	began := time.Now()
	reply, err := t.stream(ctx, request, view.observe)
	t.account(time.Since(began), reply.Usage)
	if errors.Is(err, model.ErrContextFull) {
		view.finish(thread.Discarded)
	}
	if err != nil {
		view.abandon(ctx)
		return reply, err
	}
	t.interpret(&reply, &request)
	view.complete(reply)

	if used := reply.Usage.Input + reply.Usage.Output; used > 0 {
		s.mu.Lock()
		s.contextTokens = used
		s.mu.Unlock()
		s.announce()
	}
	return reply, nil
}

// account adds a request to the turn's figures and the thread's cost.
func (t *turnContext) account(took time.Duration, usage thread.Usage) {
	if top := t.top(); top != t {
		top.account(0, usage) // its parent's own time goes by meanwhile
	}
	t.recorder.requested(took, usage)
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	t.session.costUSD += usage.CostUSD
}

// A replyView shows one reply as items. They all stay open until the reply is
// whole, because a retry takes them back.
type replyView struct {
	turn  *turnContext
	parts []replyPart
}

type replyPart struct {
	kind model.Kind
	*feed.Item
}

func (v *replyView) observe(event model.Event) {
	if retry := event.Retry; retry != nil {
		v.finish(thread.Discarded)
		v.turn.recorder.retried(retry.Wait)
		v.turn.log.Warn("retrying", "attempt", retry.Attempt, "cause", retry.Cause)
		v.turn.session.events.Publish(thread.Retrying{
			TurnRef: v.turn.Ref, Attempt: retry.Attempt, MaxAttempts: retry.MaxAttempts,
			WaitMs: retry.Wait.Milliseconds(), Cause: retry.Cause.Error(),
		})
		return
	}
	if event.Delta == "" {
		return
	}
	if len(v.parts) == 0 || v.parts[len(v.parts)-1].kind != event.Kind {
		shown := thread.Item{Type: thread.AgentMessage}
		if event.Kind == model.Reasoning {
			shown.Type = thread.Reasoning
		}
		v.parts = append(v.parts, replyPart{event.Kind, v.turn.show(shown)})
	}
	v.parts[len(v.parts)-1].Append(event.Delta)
	v.turn.session.events.AwaitRoom(v.turn.Ctx)
}

// complete also shows what a provider sent whole, without deltas.
func (v *replyView) complete(reply model.Response) {
	streamed := slices.Clone(v.parts)
	for _, entry := range reply.Entries {
		isText := entry.Kind == model.Assistant || entry.Kind == model.Reasoning
		if isText && !slices.ContainsFunc(streamed, func(p replyPart) bool { return p.kind == entry.Kind }) {
			v.observe(model.Event{Kind: entry.Kind, Delta: entry.Text})
		}
	}
	v.restate(answerIn(reply.Entries))
	v.finish(thread.Completed)
}

// restate replaces the text that was streamed, if some of it turned out to be a call, reasoning or a fence.
func (v *replyView) restate(answer string) {
	messages := slices.DeleteFunc(slices.Clone(v.parts), func(p replyPart) bool { return p.kind != model.Assistant })
	if len(messages) == 1 && strings.TrimSpace(messages[0].Text()) != strings.TrimSpace(answer) {
		messages[0].Finish(func(it *thread.Item) {
			if it.Text = answer; answer == "" {
				it.Status = thread.Discarded
			}
		})
	}
}

// abandon keeps in the history what the user saw of a reply that they interrupted.
func (v *replyView) abandon(ctx context.Context) {
	if ctx.Err() == nil {
		v.finish(thread.Failed)
		return
	}
	for _, part := range v.parts {
		if text := part.Text(); part.kind == model.Assistant && strings.TrimSpace(text) != "" {
			v.turn.appendHistory(&model.Entry{Kind: model.Assistant, Text: text})
		}
	}
	v.finish(thread.Interrupted)
}

func (v *replyView) finish(status thread.Status) {
	for _, part := range v.parts {
		part.Finish(func(it *thread.Item) { it.Status = status })
	}
	v.parts = nil
}
