package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/session/history"
	"agent-sidecar/session/model"
)

// maxCorrections is how often in a row the model may try again at a reply that is of no use.
const maxCorrections = 2

var (
	errEmptyReply = errors.New("the model's reply was empty")
	errLostCall   = errors.New("the model made a call that its server did not pass on")
	errTruncated  = errors.New("the model ran out of output tokens before it finished its answer")
)

func isCall(e *model.Entry) bool { return e.Kind == model.Call }

func isAnswer(e *model.Entry) bool { return e.Kind == model.Assistant }

func answerIn(reply []*model.Entry) string {
	var answer strings.Builder
	for _, entry := range reply {
		if isAnswer(entry) {
			answer.WriteString(entry.Text)
		}
	}
	return answer.String()
}

// interpret mends a reply without calls whose text has one meaning: JSON in a fence, or
// calls written as text. It sets the reply's Flaw if that is no use as it stands.
func (t *turnContext) interpret(reply *model.Response, request *model.Request) {
	if reply.Truncated || slices.ContainsFunc(reply.Entries, isCall) {
		return
	}
	replaceAnswer := func(with ...*model.Entry) {
		reply.Entries = append(slices.DeleteFunc(reply.Entries, isAnswer), with...)
	}
	answer := answerIn(reply.Entries)
	if answer == "" {
		reply.Flaw = errEmptyReply
		return
	}
	if t.AnswerSchema != nil {
		bare := model.Unfence(answer)
		if reply.Flaw = t.checkAnswer(bare); reply.Flaw == nil {
			if bare != answer {
				replaceAnswer(&model.Entry{Kind: model.Assistant, Text: bare})
			}
			return
		}
	}
	if calls, err := model.CallsIn(answer, request); err != nil {
		reply.Flaw = err
	} else if len(calls) > 0 {
		reply.Flaw = nil
		replaceAnswer(calls...)
	} else if reply.ForCalls && !t.askedForLostCall { // only once, as some servers end every reply so
		reply.Flaw, t.askedForLostCall = errLostCall, true
	}
}

// correction tells the model what was wrong with its reply.
func correction(flaw error) *model.Entry {
	advice := flaw.Error() + "\nAnswer again, with the JSON alone."
	switch {
	case errors.Is(flaw, errEmptyReply):
		advice = "Your reply was empty. Go on with the task or, if it is done, give your answer."
	case errors.Is(flaw, errLostCall):
		advice = "Your reply seems to have ended in a tool call, but none arrived. Make it again or, if the task is done, give your answer."
	case errors.Is(flaw, model.ErrCallAsText):
		advice = "Your reply has a tool call in its text, so nothing was run. Make it a real call. If you cannot, reply with this alone, and no other word:\n" +
			`<tool_call>{"name": "TOOL", "arguments": {"PARAMETER": "VALUE"}}</tool_call>` +
			"\nIf you only meant to quote it, say so, and put it in a code fence."
	}
	return &model.Entry{Kind: model.Context, Text: history.Element("final_answer", advice)}
}

// giveUp words the error of a turn whose model did not take to corrections.
func giveUp(flaw error) error {
	if errors.Is(flaw, model.ErrCallAsText) {
		return fmt.Errorf("%w, %d times in a row; check that its server and chat template support tools", flaw, maxCorrections+1)
	}
	return fmt.Errorf("%w (after %d attempts)", flaw, maxCorrections+1)
}
