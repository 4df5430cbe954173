package session

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
	"agent-sidecar/session/terminal"
)

func times(n int, replies ...scripted.Reply) []scripted.Reply { return slices.Repeat(replies, n) }

func TestAModelThatGoesInCirclesIsToldAndThenStopped(t *testing.T) {
	r := newRig(t, unconfined, nil)
	outcome := r.awaitEnd(r.prompt("go", times(maxRepeats, shell("", "true"), shell("", "false"))...))
	assert.Equal(t, thread.Stuck, outcome.Cause)
	assert.Contains(t, outcome.Error, "the same call of exec_command has failed 10 times")

	results := r.turn("what now?", done()).Results()
	assert.NotContains(t, results[3], "This same call")
	assert.Contains(t, results[5], "This same call has now failed 3 times")
}

func TestAFailureThatFollowsProgressIsNoCircle(t *testing.T) {
	r := newRig(t, unconfined, nil)
	var replies []scripted.Reply
	for i := range maxRepeats + 1 {
		replies = append(replies, scripted.Use("update_plan", args{"plan": []args{}, "explanation": fmt.Sprint(i)}), scripted.Use("read_file", args{"path": "absent"}))
	}
	assert.NotContains(t, r.turn("go", append(replies, done())...).Text(), "This same call")
}

func TestABudgetEndsATurnBeforeItsNextRequest(t *testing.T) {
	r := newRig(t, unconfined, nil).start(thread.Update{})
	step := scripted.Use("update_plan", args{"plan": []args{}})
	step.Usage = thread.Usage{Input: 90, Output: 10}
	for want, budget := range map[string]thread.Budget{"of 2 steps": {Steps: 2}, "of 150 tokens, with 200": {Tokens: 150}} {
		r.model.Play(step, step)
		id, err := r.session.StartTurn(Prompt{Input: text("go"), Budget: budget})
		require.NoError(t, err)
		outcome := r.awaitEnd(id)
		assert.Equal(t, thread.BudgetSpent, outcome.Cause)
		assert.Contains(t, outcome.Error, want)
	}
}

func TestAReplyOfNoUseIsCorrectedAndThenFails(t *testing.T) {
	r := newRig(t, unconfined, nil)
	for cause, tc := range map[string]struct {
		reply  scripted.Reply
		advice string
	}{
		"reply was empty":           {scripted.Say("<think>hm</think> "), "Your reply was empty"},
		"wrote a tool call as text": {scripted.Say(`Now: <tool_call>{"name":"exec_command","arguments":{"cmd":"touch ran"}}</tool_call>`), "nothing was run"},
	} {
		assert.Contains(t, r.turn("go", tc.reply, done()).Text(), tc.advice)
		assert.Contains(t, r.awaitEnd(r.prompt("go", times(maxCorrections+1, tc.reply)...)).Error, cause)
	}
	assert.NoFileExists(t, r.path("local/ran"))
}

func TestCallsThatAreAlwaysCutOffEndTheTurn(t *testing.T) {
	r := newRig(t, unconfined, nil)
	var replies []scripted.Reply
	for i := range maxCorrections + 1 {
		replies = append(replies, scripted.Reply{Truncated: true, Calls: []scripted.Call{{Name: "exec_command", Arguments: fmt.Sprint(`{"cmd":"echo `, i)}}})
	}
	assert.Equal(t, thread.OutputLimit, r.awaitEnd(r.prompt("go", replies...)).Cause)
}

func TestACallWrittenAsTextPassesTheGate(t *testing.T) {
	r := newRig(t, "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n", nil)
	written := scripted.Say("<function=exec_command><parameter=cmd>touch ran</parameter><parameter=yield_time_ms>30000</parameter></function>")
	for _, decision := range []thread.Decision{thread.Decline, thread.Accept} {
		assert.NoFileExists(t, r.path("local/ran"))
		r.approve = func(context.Context, thread.Approval) (thread.Answer, error) {
			return thread.Answer{Decision: decision}, nil
		}
		assert.NotContains(t, r.turn("go", written, done()).Text(), "<function=", "the history has a real call")
	}
	assert.FileExists(t, r.path("local/ran"))
	assert.Equal(t, thread.Discarded, r.items(thread.AgentMessage)[0].Status)
}

func TestAnAnswerThatFitsTheSchemaLosesItsFenceAndIsNoCall(t *testing.T) {
	r := newRig(t, unconfined, nil).start(thread.Update{OutputSchema: jsontext.Value(`{"type":"object"}`)})
	const answer = `{"name":"exec_command","arguments":{"cmd":"true"}}`
	r.turn("go", scripted.Say("```json\n", answer, "\n```"))
	assert.JSONEq(t, answer, r.items(thread.AgentMessage)[0].Text)
}

func TestCallsPastTheLimitOfProcessesWaitTheirTurn(t *testing.T) {
	r := newRig(t, unconfined, nil)
	// Each command holds its place until the thread is at its limit.
	wait := shell("", fmt.Sprintf("echo >>started; until [ $(wc -l <started) -ge %d ]; do sleep 1; done", terminal.MaxLive))
	results := r.turn("go", calls(slices.Repeat(wait.Calls, terminal.MaxLive+3)...), done()).Results()
	assert.Equal(t, terminal.MaxLive+3, strings.Count(strings.Join(results, ""), "exited with code 0"))
}

func TestRetryTakesUpAFailedTurn(t *testing.T) {
	r := newRig(t, unconfined, nil)
	retry := func() scripted.Request {
		r.model.Play(done())
		id, err := r.session.Retry(Prompt{})
		require.NoError(t, err)
		return r.complete(id)
	}
	r.awaitEnd(r.prompt("the task", shell("", "echo once >>log"), scripted.Fail(http.StatusBadRequest)))
	failed := r.awaitRequest(2)
	assert.Equal(t, failed.Text(), retry().Text())
	assert.Equal(t, "once\n", r.read("local/log"))

	_, err := r.session.Retry(Prompt{})
	require.ErrorContains(t, err, "nothing to retry")

	outcome := r.awaitEnd(r.prompt("more", scripted.Reply{Text: []string{"It beg"}, Truncated: true}))
	assert.Equal(t, thread.OutputLimit, outcome.Cause)
	assert.Contains(t, retry().Text(), "go on from there")

	r.model.Play(scripted.Fail(http.StatusBadRequest))
	id, err := r.session.Compact(Prompt{})
	require.NoError(t, err)
	r.awaitEnd(id)
	assert.Contains(t, retry().Text(), "Write the notes now", "a compaction is retried as one")
}

// slowModel is silent for each of its pauses, and says a word after each.
type slowModel struct {
	model.Client
	pauses []time.Duration
}

func (m slowModel) Stream(_ context.Context, _ model.Request, observe func(model.Event)) (model.Response, error) {
	for _, pause := range m.pauses {
		time.Sleep(pause)
		observe(model.Event{Kind: model.Assistant, Delta: "word"})
	}
	return model.Response{}, nil
}

func TestAWaitIsReportedAsItGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []float64
		client := watchedClient{slowModel{pauses: []time.Duration{9 * time.Second, 150 * time.Second, 11 * time.Second}}, func(waited time.Duration) {
			reports = append(reports, waited.Seconds())
		}}
		_, err := client.Stream(t.Context(), model.Request{}, func(model.Event) {})
		require.NoError(t, err)
		time.Sleep(time.Hour)
		assert.Equal(t, []float64{10, 20, 40, 80, 140, 0, 10, 0}, reports)
	})
}
