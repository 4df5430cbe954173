package session

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func calls(calls ...scripted.Call) scripted.Reply { return scripted.Reply{Calls: calls} }

func dynamicTools(names ...string) thread.Update {
	var tools []thread.DynamicTool
	for _, name := range names {
		tools = append(tools, thread.DynamicTool{Name: name, InputSchema: jsontext.Value(`{"type":"object"}`)})
	}
	return thread.Update{DynamicTools: &tools}
}

func TestEveryCallGetsExactlyOneResult(t *testing.T) {
	r := newRig(t, unconfined, nil).start(dynamicTools("explode"))
	r.callTool = func(thread.DynamicCall) (thread.DynamicResult, error) { panic("a bug") }
	mistakes := []struct {
		call scripted.Call
		want string
	}{
		{scripted.Call{Name: "teleport", Arguments: "{}"}, `the tool "teleport" is not available`},
		{scripted.Call{Name: "exec_command", Arguments: `{"cmd": "touch ran`}, "one complete JSON object"},
		{scripted.Call{Name: "exec_command", Arguments: `{}`}, `"cmd" is required`},
		{scripted.Call{Name: "exec_command", Arguments: `{"cmd": ["touch", "ran"]}`}, `"cmd" must be a string`},
		{scripted.NewCall("exec_command", args{"cmd": "touch ran", "sandbox_permissions": "all"}), "must be use_default or"},
		{scripted.NewCall("exec_command", args{"cmd": "true", "workdir": "missing"}), "could not start the command on local"},
		{scripted.NewCall("write_stdin", args{"session_id": 99}), "no command is running with session id 99"},
		{scripted.NewCall("view_image", args{"path": "none.png"}), "does not exist on local"},
		{scripted.NewCall("read_file", args{"path": "."}), "is a folder; a command such as ls lists it"},
		{scripted.NewCall("update_plan", args{"plan": []args{{"step": "a", "status": "in_progress"}, {"step": "b", "status": "in_progress"}}}), "only one step"},
		{scripted.NewCall("explode", args{}), "internal error in the sidecar: a bug"},
	}
	var reply scripted.Reply
	for _, mistake := range mistakes {
		reply.Calls = append(reply.Calls, mistake.call)
	}
	results := r.turn("go", reply, done()).Results()

	require.Len(t, results, len(mistakes))
	for i, mistake := range mistakes {
		assert.Contains(t, results[i], mistake.want)
	}
	assert.NoFileExists(t, r.path("local/ran"))
	assert.Len(t, eventsOf[thread.ItemCompleted](r), len(eventsOf[thread.ItemStarted](r)))
}

func TestCallsOfOneReplyRunSideBySide(t *testing.T) {
	r := newRig(t, unconfined, nil)
	results := r.turn("go", shell("", "mkfifo pipe"), calls(
		shell("", "cat pipe").Calls[0], shell("", "echo through >pipe").Calls[0],
	), done()).Results()
	assert.Contains(t, results[1], "exited with code 0\nOriginal token count: 2\nOutput:\nthrough\n")
}

func TestACallThatRunsAloneKeepsItsPlace(t *testing.T) {
	r := newRig(t, unconfined, nil).start(dynamicTools("look"))
	r.callTool = func(thread.DynamicCall) (thread.DynamicResult, error) {
		return thread.DynamicResult{Text: r.read("local/file")}, nil
	}
	results := r.turn("go", calls(
		shell("", "seq 100000 >/dev/null; echo before >file").Calls[0], scripted.NewCall("look", args{}), shell("", "echo after >file").Calls[0],
	), done()).Results()
	assert.Equal(t, "before\n", results[1])
}

func TestAReopenedThreadOffersNoToolOfTheEditorBefore(t *testing.T) {
	r := newRig(t, unconfined, nil).start(dynamicTools("symbols"))
	require.Contains(t, r.turn("one", done()).ToolNames(), "symbols")
	r.session.Close()

	resumed, err := r.host.Resume(r.session.id)
	require.NoError(t, err)
	r.attach(resumed)
	assert.NotContains(t, r.turn("two", done()).ToolNames(), "symbols")
}

func TestDynamicToolsGoBackToTheEditor(t *testing.T) {
	r := newRig(t, "", nil).start(dynamicTools("symbols", "broken", "gone"))
	r.callTool = func(call thread.DynamicCall) (thread.DynamicResult, error) {
		switch call.Name {
		case "broken":
			return thread.DynamicResult{Text: "no index", Failed: true}, nil
		case "gone":
			return thread.DynamicResult{}, errors.New("method not found")
		}
		return thread.DynamicResult{Text: "got " + call.Arguments}, nil
	}
	results := r.turn("go", calls(
		scripted.NewCall("symbols", args{"query": "x"}), scripted.NewCall("broken", args{}), scripted.NewCall("gone", args{}),
	), done()).Results()

	assert.Equal(t, []string{`got {"query":"x"}`, "no index", "the editor could not run gone: method not found"}, results)
	var statuses []thread.Status
	for _, item := range r.items(thread.ToolUse) {
		statuses = append(statuses, item.Status)
	}
	assert.Equal(t, []thread.Status{thread.Completed, thread.Failed, thread.Failed}, statuses)
}

func TestADynamicCallOutsideItsSchemaNeverReachesTheEditor(t *testing.T) {
	schema := jsontext.Value(`{"type":"object","properties":{"task":{"enum":["test"]}},"required":["task"],"additionalProperties":false}`)
	r := newRig(t, "", nil).start(thread.Update{DynamicTools: &[]thread.DynamicTool{{Name: "run_task", InputSchema: schema}}})
	var reached []string
	r.callTool = func(call thread.DynamicCall) (thread.DynamicResult, error) {
		reached = append(reached, call.Arguments)
		return thread.DynamicResult{Text: "ran"}, nil
	}
	results := r.turn("go", calls(
		scripted.NewCall("run_task", args{"task": "deploy"}),
		scripted.NewCall("run_task", args{"task": "test", "force": true}),
		scripted.NewCall("run_task", args{}),
		scripted.NewCall("run_task", args{"task": "test"}),
	), done()).Results()

	assert.Equal(t, []string{`{"task":"test"}`}, reached)
	for i, cause := range []string{"deploy", "force", "required"} {
		assert.Regexp(t, "^invalid arguments for run_task: .*"+cause, results[i])
	}
}

func TestADynamicToolsSchemaFreezesWithTheTurn(t *testing.T) {
	requiring := func(member string) thread.Update {
		schema := jsontext.Value(`{"type":"object","required":["` + member + `"]}`)
		return thread.Update{DynamicTools: &[]thread.DynamicTool{{Name: "look", InputSchema: schema}}}
	}
	r := newRig(t, "", nil).start(requiring("old"))
	r.callTool = func(thread.DynamicCall) (thread.DynamicResult, error) {
		return thread.DynamicResult{Text: "ran"}, r.session.Update(requiring("new"))
	}
	look := calls(scripted.NewCall("look", args{"old": true}))
	assert.Equal(t, []string{"ran", "ran"}, r.turn("one", look, look, done()).Results())
	assert.Regexp(t, "^invalid arguments for look: .*new", r.turn("two", look, done()).LastResult())
}

func TestUpdatePlanShowsThePlan(t *testing.T) {
	r := newRig(t, "", nil)
	plan := args{"explanation": "why", "plan": []args{{"step": "read", "status": "completed"}, {"step": "fix", "status": "in_progress"}}}
	assert.Equal(t, "Plan updated", r.turn("go", scripted.Use("update_plan", plan), done()).LastResult())

	shown := r.items(thread.Plan)[0]
	assert.Equal(t, "why", shown.Text)
	assert.Equal(t, []thread.PlanStep{{Step: "read", Status: "completed"}, {Step: "fix", Status: "in_progress"}}, shown.Steps)
}

func TestTheFinalAnswerIsHeldToTheOutputSchema(t *testing.T) {
	schema := jsontext.Value(`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}`)
	r := newRig(t, "", nil).start(thread.Update{OutputSchema: schema})

	last := r.turn("go", scripted.Say("seven"), scripted.Say(`{"n":"7"}`), scripted.Say(`{"n":7}`))
	assert.JSONEq(t, string(schema), string(last.OutputSchema))
	assert.Contains(t, last.Text(), "is not JSON")
	assert.Contains(t, last.Text(), "does not fit the output schema")

	outcome := r.awaitEnd(r.prompt("again", scripted.Say("{}"), scripted.Say("{}"), scripted.Say("{}")))
	assert.Equal(t, thread.Failed, outcome.Status)
	assert.Contains(t, outcome.Error, `missing properties: ["n"]`)

	require.NoError(t, r.session.Update(thread.Update{OutputSchema: jsontext.Value("null")}))
	assert.Empty(t, r.turn("free", done()).OutputSchema)
}

func TestARetryTakesBackWhatWasShown(t *testing.T) {
	r := newRig(t, "", nil)
	id := r.prompt("go", scripted.Reply{Text: []string{"half an "}, Fault: scripted.Cut}, scripted.Say("whole answer"))
	r.complete(id)

	messages := r.items(thread.AgentMessage)
	for _, discarded := range messages[:len(messages)-1] {
		assert.Equal(t, thread.Discarded, discarded.Status)
	}
	assert.Equal(t, "whole answer", messages[len(messages)-1].Text)
	assert.Len(t, eventsOf[thread.Retrying](r), 1)
	assert.Equal(t, 1, r.awaitEnd(id).Timing.Retries)
	assert.NotContains(t, r.turn("again", done()).Text(), "half an")
}

func TestAFailedTurnSaysWhyAndTheThreadGoesOn(t *testing.T) {
	r := newRig(t, "", nil)
	for want, reply := range map[string]scripted.Reply{
		"no such model":            {Status: http.StatusNotFound, Message: "no such model"},
		"ran out of output tokens": {Text: []string{"It beg"}, Truncated: true},
	} {
		outcome := r.awaitEnd(r.prompt("go", reply))
		assert.Equal(t, thread.Failed, outcome.Status)
		assert.Contains(t, outcome.Error, want)
	}
	r.turn("again", done())
	assert.Len(t, eventsOf[thread.TurnCompleted](r), 3)
}

func TestAnInterruptedReplyIsKeptAsFarAsItWasSeen(t *testing.T) {
	r := newRig(t, "", nil)
	id := r.prompt("go", scripted.Reply{Text: []string{"I would start by"}, Pause: make(chan struct{})})
	r.awaitOutput("start by")
	r.session.Interrupt()

	assert.Equal(t, thread.Interrupted, r.awaitEnd(id).Status)
	assert.Equal(t, thread.Interrupted, r.items(thread.AgentMessage)[0].Status)
	next := r.turn("go on", done()).Text()
	assert.Equal(t, 1, strings.Count(next, "I would start by"))
	assert.Contains(t, next, "<turn_interrupted>")
}
