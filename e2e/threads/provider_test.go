package threads

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

// provider/unanswered-call
func TestEachCallHasOneResultAfterAnInterrupt(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		ed := editortest.Start(t, stage.Plan{Config: asked, WireAPI: wireAPI})
		ed.Model.Play(scripted.Reply{Calls: slices.Concat(shell("touch a").Calls, shell("touch b").Calls)})
		ed.Prompt("go")
		ed.NextApproval()
		ed.Interrupt()

		ed.Turn("again", done())
		results := ed.LastRequest().Results()
		require.Len(t, results, 2)
		assert.Contains(t, results[0], "interrupted")
		assert.Contains(t, results[1], "interrupted")
	})
}

// provider/empty-message
func TestAReplyInterruptedBeforeItsTextLeavesNoMessage(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		ed := editortest.Start(t, stage.Plan{WireAPI: wireAPI})
		ed.Model.Play(thinking("hm", stalled(strings.Repeat(" ", 100)))) // fewer are held back, as <think> may follow
		ed.Prompt("go")
		ed.Await(editortest.Item("a message", func(item thread.Item) bool { return item.Type == thread.AgentMessage }))
		ed.Interrupt()
		reopen(ed)

		ed.Turn("again", done())
		assert.Empty(t, ed.LastRequest().Texts(model.Assistant))
		assert.Contains(t, ed.LastRequest().Text(), "\ngo\n")
	})
}

// provider/reasoning-replay
func TestReasoningIsReplayedAfterARestart(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		ed := editortest.Start(t, stage.Plan{Config: unasked, WireAPI: wireAPI})
		ed.Turn("go", thinking("first", shell("true")), shell("true"), thinking("last", done()))
		before := ed.LastRequest().Body
		reopen(ed)

		ed.Turn("again", done())
		assert.Equal(t, []string{"first", "last"}, ed.LastRequest().Texts(model.Reasoning))
		prefix := strings.TrimSuffix(string(before), "]}")
		assert.Equal(t, prefix, string(ed.LastRequest().Body[:len(prefix)]), "the provider's cache stays good")
		assert.Equal(t, 1, strings.Count(ed.LastRequest().Text(), "</environment_context>"), "the model is not briefed twice")
	})
}

// provider/switch
func TestAnotherProviderGetsTheConversationWithoutItsReasoning(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		ed := editortest.Start(t, stage.Plan{Config: unasked})
		ed.Turn("go", thinking("private", shell("echo printed")), scripted.Say("answered"))
		other := addProvider(t, ed, "other", wireAPI)
		other.Play(done())
		switchTo(ed, "other")

		ed.Turn("again")
		request := other.Requests()[0]
		assert.Contains(t, request.LastResult(), "printed")
		assert.Equal(t, []string{"answered"}, request.Texts(model.Assistant))
		assert.NotContains(t, string(request.Body), "private")
		assert.NotContains(t, string(request.Body), "sealed-")
	})
}

func TestACutStreamRunsItsToolOnce(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	whole := shell("echo ran >> runs")
	whole.Text = []string{"running it"}
	cut := whole
	cut.Fault = scripted.Cut

	ed.Turn("go", cut, whole, done())
	assert.Equal(t, "ran\n", ed.Read("runs"))
	assert.Len(t, editortest.Events[thread.Retrying](ed), 1)
	assert.Len(t, editortest.Items(reopen(ed).Turns[0], thread.AgentMessage), 2)
}

func TestBrokenArgumentsGoBackToTheModel(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		ed := editortest.Start(t, stage.Plan{Config: unasked, WireAPI: wireAPI})
		calls := []scripted.Call{{Name: "exec_command", Arguments: `{"cmd": "touch ran"`}, {Name: "update_plan"}}
		turn := ed.Turn("go", scripted.Reply{Calls: calls, Truncated: true}, done())
		assert.NoFileExists(t, ed.Path("ran"))
		require.Len(t, ed.LastRequest().Results(), 2)
		for _, result := range ed.LastRequest().Results() {
			assert.Contains(t, result, "arguments")
		}
		assert.Empty(t, editortest.Items(turn, thread.Plan))
	})
}

func TestAKeyIsInNoLogErrorOrStoredThread(t *testing.T) {
	const key = "made-up-key-0123456789"
	ed := editortest.Start(t, stage.Plan{
		Config: unasked + "model_providers.scripted.env_key = 'MY_KEY'\n", Env: []string{"MY_KEY=" + key}, Files: stage.Files{".env": key},
	})
	ed.Model.Play(shell("cat .env"), scripted.Reply{Status: 500, Message: "bad " + key}, scripted.Reply{Status: 401, Message: "bad " + key})
	ed.Prompt("is " + key + " right?")
	turn := ed.End()

	assert.Equal(t, "Bearer "+key, ed.LastRequest().Header.Get("Authorization"))
	assert.Equal(t, "scripted: HTTP 401: bad [redacted]", turn.Error)
	assert.NotContains(t, string(ed.LastRequest().Body), key)
	assert.NotContains(t, ed.Stderr(), key)
	assert.NotContains(t, testrig.ReadFile(t, logPath(ed)), key)
	assert.Regexp(t, `^is \[secret:\w+\] right\?$`, reopen(ed).Title)
}

func TestModelsAreListedByProvider(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: "models.scripted-mini.context_window = 9000\n"})
	addProvider(t, ed, "down", model.Chat).Close()

	byID := map[string]thread.Provider{}
	for _, provider := range editortest.Call(ed, wire.ModelList, wire.Empty{}).Providers {
		byID[provider.ID] = provider
	}
	require.Len(t, byID["scripted"].Models, 2)
	assert.Equal(t, 9000, byID["scripted"].Models[1].ContextWindow)
	assert.Contains(t, byID["down"].Error, "no answer from 127.0.0.1")
	assert.Equal(t, "ANTHROPIC_API_KEY", byID["anthropic"].EnvKey)
	assert.Contains(t, byID["anthropic"].Error, "needs its key")
	assert.Contains(t, byID["ollama"].Error, `add model_provider = "ollama"`)
}

func TestACallThatTheServerLostIsAskedForOnce(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{WireAPI: model.Chat})
	lost := scripted.Reply{Text: []string{"Let me look."}, LosesCalls: true}
	assert.Equal(t, 2, ed.Turn("go", lost, lost).Timing.Steps)
	assert.Contains(t, ed.LastRequest().Text(), "none arrived")
}
