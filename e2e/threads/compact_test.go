package threads

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func wantsSummary(r scripted.Request) bool { return len(r.Tools) == 0 }

// limitTo makes a model that refuses any request over limit bytes, for summaries too.
func limitTo(limit int) scripted.Reply {
	return scripted.Reply{Compute: func(r scripted.Request) scripted.Reply {
		switch {
		case len(r.Body) > limit:
			return scripted.ContextFull()
		case wantsSummary(r):
			return scripted.Say("the notes")
		}
		return done()
	}}
}

func compact(ed *editortest.Editor, replies ...scripted.Reply) thread.Turn {
	ed.Model.Play(replies...)
	ed.Follow(editortest.Call(ed, wire.ThreadCompact, ed.Thread()))
	return ed.End()
}

// provider/context-overflow
func TestAHistoryThatIsAlreadyTooLongIsCompactedUntilItFits(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		ed := editortest.Start(t, stage.Plan{Config: unasked, WireAPI: wireAPI, Files: stage.Files{"big": strings.Repeat("123456789\n", 1000), "AGENTS.md": "Use tabs."}})
		var steps []scripted.Reply
		for i := range 6 {
			steps = append(steps, shell(fmt.Sprint("cat big; echo step-", i)))
		}
		ed.Turn("the first task", append(steps, shell("echo the last result"), done())...)
		require.Greater(t, len(ed.LastRequest().Body), 60_000)

		ed.Model.Otherwise(limitTo(20_000))
		turn := ed.Turn("the second task")
		assert.Equal(t, "the notes", editortest.Items(turn, thread.Compaction)[0].Text)
		requests := ed.Model.Requests()
		for _, text := range []string{"the first task", "step-0", "step-5"} {
			assert.Contains(t, requests[len(requests)-2].Text(), text, "the summary is made from every step")
		}
		last := ed.LastRequest()
		assert.Contains(t, last.Text(), "the notes")
		assert.Contains(t, last.Text(), "Use tabs.")
		assert.Contains(t, last.LastResult(), "the last result")
		assert.True(t, strings.HasSuffix(last.Text(), "the second task"))

		assert.Equal(t, []string{"the first task", "the second task"}, prompts(reopen(ed).Turns))
		assert.Empty(t, editortest.Items(ed.Turn("the third task"), thread.Compaction))
		assert.True(t, strings.HasPrefix(ed.LastRequest().Text(), last.Text()))
	})
}

func TestAFillingContextIsCompactedWithinTheTurn(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked + "model_context_window = 100000\n"})
	using := func(tokens int, reply scripted.Reply) scripted.Reply {
		reply.Usage = thread.Usage{Input: tokens}
		return reply
	}
	turn := ed.Turn("the task",
		using(80_000, shell("true")),
		using(86_000, thinking("bound to all before it", shell("true"))),
		scripted.Say("the notes"),
		using(86_000, shell("true")), // another compaction would free nothing
		using(87_000, done()),
	)
	assert.Len(t, editortest.Items(turn, thread.Compaction), 1)
	after := ed.Model.Requests()[3]
	assert.Regexp(t, "(?s)</environment_context>\nthe task\n<summary>.*the notes", after.Text())
	assert.Empty(t, after.Texts(model.Reasoning))
	assert.Equal(t, 87_000, reopen(ed).ContextTokens)
}

func TestCompactionOnRequest(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	_, err := editortest.Try(ed, wire.ThreadCompact, ed.Thread())
	assert.Equal(t, thread.BadRequest, kindOf(t, err))
	ed.Turn("the task", thinking("hm", scripted.Say("the long answer")))

	failed := compact(ed, scripted.Reply{})
	assert.Contains(t, failed.Error, "the model wrote no summary")
	assert.Equal(t, thread.Failed, editortest.Items(failed, thread.Compaction)[0].Status)
	assert.Equal(t, thread.Completed, compact(ed, scripted.Say("first notes")).Status)
	assert.Contains(t, ed.LastRequest().Text(), "the long answer", "a failure loses nothing")
	compact(ed, scripted.Say("second notes"))
	assert.Contains(t, ed.LastRequest().Text(), "first notes")

	reopen(ed)
	ed.Turn("next", done())
	text := ed.LastRequest().Text()
	assert.Regexp(t, "(?s)the task.*second notes.*</environment_context>\nnext$", text)
	assert.NotContains(t, text, "first notes")
	assert.NotContains(t, text, "the long answer")
}

func TestAMessageThatCanNeverFitIsShortenedWithAWarning(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	ed.Model.Otherwise(limitTo(20_000))
	ed.Turn("the start\n" + strings.Repeat("a pasted log\n", 20_000) + "the question")
	awaitWarning(ed, "sees only a part")
	assert.Regexp(t, "(?s)the start.*bytes omitted.*the question$", ed.LastRequest().Text())
}

func TestAModelThatTakesNothingFailsTheTurn(t *testing.T) {
	for limit, want := range map[int]string{100: "compacting the thread", 4000: "too little context"} {
		ed := editortest.Start(t, stage.Plan{})
		ed.Model.Otherwise(limitTo(limit))
		ed.Prompt("hello")
		assert.Contains(t, ed.End().Error, want)
		assert.Less(t, len(ed.Model.Requests()), 6)
	}
}
