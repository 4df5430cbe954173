package session

import (
	"context"
	"slices"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
)

// Retry starts a turn that takes up the last one where it failed or was interrupted.
// Its message is not sent twice, and none of its calls runs again.
func (s *Session) Retry(prompt Prompt) (string, error) {
	page, err := s.host.Read(s.id, "", 1)
	if err != nil {
		return "", err
	}
	if len(page.Turns) == 0 || page.Turns[0].Status == thread.Completed {
		return "", thread.Errorf(thread.BadRequest, "there is nothing to retry, since the last turn did not fail")
	}
	last := page.Turns[0]
	return s.start(request{Prompt: prompt, job: func(ctx context.Context, t *turnContext) error {
		entries := s.history.Entries()
		answered := len(entries) > 0 && entries[len(entries)-1].FromModel()
		switch {
		case !slices.ContainsFunc(entries, func(e *model.Entry) bool { return e.Kind != model.Context }):
			return thread.Errorf(thread.BadRequest, "the turn ended before its message was stored; send that again")
		case answered && len(last.Items) == 1 && last.Items[0].Type == thread.Compaction:
			return t.compact(ctx, nil, roomIn(t.window().Tokens))
		case answered || last.Status == thread.Interrupted:
			t.appendHistory(&model.Entry{Kind: model.Context, Text: history.Element("retry", "The last turn ended early. The user asks you to go on from there.")})
		}
		return t.converse(ctx, t.captureStep(ctx))
	}})
}
