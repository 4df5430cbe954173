package session

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func refusalOf(t *testing.T, err error) *thread.Error {
	t.Helper()
	refusal, ok := errors.AsType[*thread.Error](err)
	require.True(t, ok, "want a refusal, got %v", err)
	return refusal
}

func selecting(selections ...thread.Selection) thread.Update {
	return thread.Update{Environments: &selections}
}

func TestAnInvalidStartChangesNothing(t *testing.T) {
	r := newRig(t, "", nil).start(thread.Update{})
	before := r.session.State()
	pending := thread.Selection{EnvironmentID: "local", Config: thread.EnvironmentConfig{State: thread.ConfigPending}}
	object := jsontext.Value(`{"type":"object"}`)

	for cause, update := range map[string]thread.Update{
		`approvalPolicy is "sometimes"`: {ApprovalPolicy: new(thread.ApprovalPolicy("sometimes")), Environments: &[]thread.Selection{pending}},
		`mode is "wild"`:                {Mode: new(thread.Mode("wild"))},
		"open-bar":                      {SandboxMode: new(sandbox.Mode("open-bar"))},
		`no model provider "nobody"`:    {Provider: new("nobody")},
		`no machine "mars"`:             selecting(thread.Selection{EnvironmentID: "mars"}),
		"selected twice":                selecting(pending, pending),
		`must have the state "ready"`:   selecting(thread.Selection{EnvironmentID: "local", Config: thread.EnvironmentConfig{SandboxMode: sandbox.ReadOnly}}),
		"outputSchema":                  {OutputSchema: jsontext.Value(`{"$ref":"http://127.0.0.1/elsewhere"}`)},
		"is taken":                      {DynamicTools: &[]thread.DynamicTool{{Name: "exec_command", InputSchema: object}}},
		"refers to itself":              {DynamicTools: &[]thread.DynamicTool{{Name: "a", InputSchema: jsontext.Value(`{"type":"object","$ref":"#"}`)}}},
		"needs a name":                  {DynamicTools: &[]thread.DynamicTool{{Name: "a b", InputSchema: object}}},
	} {
		update.Model = new("valid-part")
		_, err := r.session.StartTurn(Prompt{Input: text("go"), Settings: update})
		refusal := refusalOf(t, err)
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, thread.BadRequest, refusal.Kind)
		assert.NotEmpty(t, refusal.TurnID)
		assert.Equal(t, before, r.session.State(), cause)
	}
	assert.Empty(t, eventsOf[thread.TurnStarted](r))
	assert.Empty(t, r.model.Requests())
}

func TestBadInputIsRefusedByName(t *testing.T) {
	r := newRig(t, "", nil).start(thread.Update{})
	for cause, input := range map[string][]thread.Input{
		"the message is empty":    text(" \n"),
		`its type "video"`:        {{Type: "video"}},
		"input 1: it has no uri":  {{Type: thread.FileInput}},
		"not a PNG, JPEG, GIF or": {{Type: thread.ImageInput, MIMEType: "image/png", Data: []byte("text")}},
	} {
		_, err := r.session.StartTurn(Prompt{Input: input})
		assert.ErrorContains(t, err, cause)
	}
}

func TestAChangeDuringATurnReachesTheNextTurnOnly(t *testing.T) {
	r := newRig(t, unconfined, nil)
	first, release := held(shell("", "echo written >file"))
	id := r.prompt("go", first, done())
	r.awaitRequest(1)

	require.NoError(t, r.session.Update(thread.Update{
		Model: new("next-model"), ReasoningEffort: new("high"), Mode: new(thread.PlanMode), Network: &sandbox.Network{Enabled: true},
		ApprovalPolicy: new(thread.Untrusted), SandboxMode: new(sandbox.ReadOnly),
		DynamicTools: &[]thread.DynamicTool{{Name: "later", InputSchema: jsontext.Value(`{"type":"object"}`), ReadOnly: true}},
		OutputSchema: jsontext.Value(`{"type":"number"}`),
	}))
	assert.Equal(t, []string{"model", "reasoningEffort", "mode", "approvalPolicy", "sandboxMode", "network", "dynamicTools", "outputSchema"},
		r.session.State().Pending)
	release()

	last := r.complete(id)
	assert.Equal(t, "written\n", r.read("local/file"))
	assert.Equal(t, scripted.Name, last.Model)
	assert.Empty(t, last.Effort)
	assert.Empty(t, last.OutputSchema)
	assert.NotContains(t, last.ToolNames(), "later")
	assert.Contains(t, last.ToolNames(), "apply_patch")
	assert.Empty(t, r.session.State().Pending)

	next := r.turn("again", scripted.Say("7"))
	assert.Equal(t, [2]string{"next-model", "high"}, [2]string{next.Model, next.Effort})
	assert.JSONEq(t, `{"type":"number"}`, string(next.OutputSchema))
	assert.NotContains(t, next.ToolNames(), "apply_patch")
	assert.Contains(t, next.ToolNames(), "later")

	frozen, err := r.session.report(id)
	require.NoError(t, err)
	assert.Equal(t, scripted.Name, frozen.Settings.Model)
	assert.True(t, frozen.FullAccess)
	assert.Equal(t, 2, frozen.Timing.Steps)
	assert.False(t, frozen.Settings.Network.Enabled)
}

func TestRulesThatAreEditedDuringATurnReachTheNextOnly(t *testing.T) {
	r := newRig(t, unconfined, nil)
	first, release := held(shell("", "touch file"))
	id := r.prompt("go", first, done())
	r.awaitRequest(1)
	r.write("home/rules/a.rules", "prefix_rule(['touch'], 'forbidden')")
	require.NoError(t, r.session.Update(thread.Update{})) // which reads them
	release()

	assert.Contains(t, r.complete(id).LastResult(), "exited with code 0")
	assert.Contains(t, r.turn("again", shell("", "touch file"), done()).LastResult(), "Refused")
}

func TestConfigFileEditsReachTheNextTurnOnly(t *testing.T) {
	r := newRig(t, unconfined+"shell_environment_policy.set.WORD = 'old'\n", nil)
	first, release := held(shell("", "echo $WORD"))
	id := r.prompt("go", first, done())
	r.awaitRequest(1)
	r.write("home/config.toml", r.model.Config("")+unconfined+"shell_environment_policy.set.WORD = 'new'\n")
	release()

	assert.Contains(t, r.complete(id).LastResult(), "Output:\nold\n")
	assert.Contains(t, r.turn("again", shell("", "echo $WORD"), done()).LastResult(), "Output:\nnew\n")

	r.write("home/config.toml", "model = \n")
	_, err := r.session.StartTurn(Prompt{Input: text("go")})
	assert.ErrorContains(t, err, "config.toml:1")
}

func TestAModelCanBeSetUpWithoutARestart(t *testing.T) {
	r := newRig(t, "", nil)
	r.write("home/config.toml", "")
	r.start(thread.Update{})

	_, err := r.session.StartTurn(Prompt{Input: text("go")})
	assert.True(t, refusalOf(t, err).NoModel)
	assert.ErrorContains(t, err, "[model_providers.")
	assert.ErrorContains(t, err, r.path("home/config.toml"))

	r.write("home/config.toml", r.model.Config(""))
	assert.Equal(t, scripted.Name, r.turn("go", done()).Model)
}

func TestRacingStartsEachGetTheirOwnSettingsOrNone(t *testing.T) {
	r := newRig(t, "", nil).start(thread.Update{})
	reply, release := held(done())
	r.model.Play(reply)

	ids, errs := make([]string, 8), make([]error, 8)
	var starts sync.WaitGroup
	for i := range ids {
		starts.Go(func() {
			ids[i], errs[i] = r.session.StartTurn(Prompt{Input: text(fmt.Sprint("m", i)), Settings: thread.Update{Model: new(fmt.Sprint("m", i))}})
		})
	}
	starts.Wait()
	release()

	winners := 0
	for i, id := range ids {
		if errs[i] != nil {
			assert.Equal(t, thread.Busy, refusalOf(t, errs[i]).Kind)
			continue
		}
		winners++
		assert.Equal(t, fmt.Sprint("m", i), r.complete(id).Model)
		assert.Equal(t, fmt.Sprint("m", i), r.session.State().Settings.Model)
	}
	assert.Equal(t, 1, winners)
}

func TestSteeringJoinsAtTheNextStep(t *testing.T) {
	r := newRig(t, "", nil)
	first, release := held(scripted.Say("thinking of blue"))
	id := r.prompt("pick a colour", first, scripted.Say("red, then"))
	r.awaitRequest(1)

	joined, err := r.session.Steer(Prompt{Input: text("not blue")})
	require.NoError(t, err)
	assert.Equal(t, id, joined)
	release()

	history := r.complete(id).History
	assert.Equal(t, "thinking of blue", history[len(history)-2].Text)
	assert.Equal(t, "not blue", history[len(history)-1].Text)
	assert.Len(t, r.items(thread.UserMessage), 2)

	r.model.Play(done())
	next, err := r.session.Steer(Prompt{Input: text("thanks")})
	require.NoError(t, err)
	assert.NotEqual(t, id, next)
	r.complete(next)
}

func TestSteeringCutsAWaitShort(t *testing.T) {
	r := newRig(t, unconfined, nil)
	id := r.prompt("go", scripted.Use("exec_command", args{"cmd": "exec tail -f /dev/null", "yield_time_ms": 1}),
		scripted.Use("write_stdin", args{"session_id": 1, "yield_time_ms": 300_000}), done())
	awaitEvent(r, func(e thread.ItemStarted) bool { return e.Item.Type == thread.ToolUse })

	_, err := r.session.Steer(Prompt{Input: text("leave it running")})
	require.NoError(t, err)
	assert.Contains(t, r.complete(id).LastResult(), "Process running with session ID 1")
}

func TestAMessageThatCameTooLateIsKept(t *testing.T) {
	r := newRig(t, "", nil)
	never, _ := held(done())
	id := r.prompt("go", never)
	r.awaitRequest(1)
	_, err := r.session.Steer(Prompt{Input: text("use tabs")})
	require.NoError(t, err)
	r.session.Interrupt()
	r.awaitEnd(id)

	assert.Contains(t, r.turn("carry on", done()).Texts(model.User), "use tabs")
}

func TestStopAndContinue(t *testing.T) {
	r := newRig(t, "", nil)
	never, _ := held(done())
	first := r.prompt("go", never, done())
	r.awaitRequest(1)

	_, err := r.session.Continue(Prompt{Settings: thread.Update{Mode: new(thread.Mode("wild"))}})
	require.Error(t, err)
	assert.Equal(t, first, r.session.State().ActiveTurnID, "a bad update must not stop the turn")

	second, err := r.session.Continue(Prompt{Settings: thread.Update{Model: new("stronger")}})
	require.NoError(t, err)
	assert.Equal(t, "stronger", r.complete(second).Model)

	var order []string
	events, _ := r.snapshot()
	for _, event := range events {
		switch e := event.(type) {
		case thread.TurnStarted:
			order = append(order, e.TurnID)
		case thread.TurnCompleted:
			order = append(order, string(e.Status))
		}
	}
	assert.Equal(t, []string{first, "interrupted", second, "completed"}, order)
}

func TestPlanModeEndsInAPlanThatOneCallCarriesOut(t *testing.T) {
	r := newRig(t, unconfined, nil).start(thread.Update{Mode: new(thread.PlanMode)})
	_, err := r.session.ExecutePlan(Prompt{})
	assert.ErrorContains(t, err, "there is no plan")

	planning := r.turn("plan it", shell("", "touch file"), scripted.Say("1. Touch the file"))
	assert.NoFileExists(t, r.path("local/file"))
	assert.Contains(t, planning.Text(), "You are in plan mode")
	assert.NotContains(t, planning.ToolNames(), "apply_patch")
	assert.True(t, r.session.State().PlanReady)
	assert.False(t, r.session.State().FullAccess)

	r.model.Play(shell("", "touch file"), done())
	id, err := r.session.ExecutePlan(Prompt{})
	require.NoError(t, err)
	assert.Contains(t, r.complete(id).Text(), "Plan mode is over")
	assert.FileExists(t, r.path("local/file"))
	assert.False(t, r.session.State().PlanReady)
}

func TestNothingIsPendingUnlessItChanged(t *testing.T) {
	r := newRig(t, "", nil).start(thread.Update{Environments: &[]thread.Selection{}})
	reply, release := held(done())
	id := r.prompt("go", reply)
	assert.Empty(t, r.session.State().Pending)
	require.NoError(t, r.session.Update(thread.Update{DynamicTools: &[]thread.DynamicTool{}, Network: &sandbox.Network{Allow: []string{}}}))
	assert.Empty(t, r.session.State().Pending, "an empty list is the same as none")
	release()
	r.complete(id)
}

func TestAThreadIsStoredOnceItsFirstTurnIsAccepted(t *testing.T) {
	r := newRig(t, "", nil).start(thread.Update{})
	reply, release := held(done())
	r.model.Play(reply)
	turnID, err := r.session.StartTurn(Prompt{Input: text("go")})
	require.NoError(t, err)
	_, err = r.host.store.Open(r.session.ID())
	assert.Equal(t, thread.Locked, refusalOf(t, err).Kind)
	release()
	r.complete(turnID)
}
