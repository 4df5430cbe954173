package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// askFirst asks about all that may write, and needs no sandbox. The tests that
// need one are in the folder confined.
const askFirst = "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'\n"

// atOnce is one reply that runs several commands.
func atOnce(scripts ...string) (reply scripted.Reply) {
	for _, script := range scripts {
		reply.Calls = append(reply.Calls, editortest.Exec("", script).Calls...)
	}
	return reply
}

// approval/hang
func TestOpenApprovalsAreAnsweredInAnyOrder(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: askFirst, Files: stage.Files{"a": "text of a"}})
	ed.Model.Play(atOnce("cat a", "touch yes", "touch no"), scripted.Say("done"))
	ed.Prompt("go")
	open := map[string]*editortest.Approval{}
	for range 2 {
		approval := ed.NextApproval()
		open[approval.Command] = approval
	}
	open["touch no"].Answer(thread.Answer{Decision: thread.Decline, Feedback: "Not that one."})
	open["touch yes"].Accept()

	require.Equal(t, thread.Completed, ed.End().Status)
	results := ed.LastRequest().Results()
	assert.Contains(t, results[0], "text of a")
	assert.Contains(t, results[1], "exited with code 0")
	assert.Equal(t, "The user declined this. Not that one.", results[2])
	assert.FileExists(t, ed.Path("yes"))
	assert.NoFileExists(t, ed.Path("no"))
}

// approval/repeat
func TestAGrantReleasesTheMatchingApprovals(t *testing.T) {
	for _, decision := range []thread.Decision{thread.AcceptForThread, thread.AcceptAlways} {
		t.Run(string(decision), func(t *testing.T) {
			const script = "mktemp -p ."
			ed := editortest.Start(t, stage.Plan{Config: askFirst})
			ed.Model.Play(atOnce(script, script, script), scripted.Say("done"))
			ed.Prompt("go")
			first, _, _ := ed.NextApproval(), ed.NextApproval(), ed.NextApproval()
			first.Answer(thread.Answer{Decision: decision})
			ed.End()
			assert.Len(t, editortest.Events[thread.ApprovalResolved](ed), 3)

			ed.Turn("again", editortest.Exec("", script), scripted.Say("done"))
			made, err := filepath.Glob(ed.Path("tmp.*"))
			require.NoError(t, err)
			assert.Len(t, made, 4)

			ed.Model.Play(editortest.Exec("", script+" -d"), scripted.Say("done"))
			ed.Prompt("another command")
			ed.NextApproval().Decline()
			ed.End()
		})
	}
}

// approval/wrong-rule, config/symlink
func TestAlwaysSavesANarrowRuleForOneMachine(t *testing.T) {
	const script = "make test | grep ok"
	project := stage.Files{"Makefile": "test:\n\t@echo ok\n"}
	ed := editortest.Start(t, stage.Plan{
		Config: askFirst, Files: project, Remotes: []stage.Remote{{ID: "devbox", Files: project}},
		Home: stage.Files{"rules/default.rules": `prefix_rule(["grep"])`},
	})
	// People keep their settings in a repository of their own.
	config, dotfile := filepath.Join(ed.Home, "config.toml"), filepath.Join(ed.Root, "dotfiles", "config.toml")
	settings := "# mine\n" + testrig.ReadFile(t, config)
	testrig.WriteFile(t, dotfile, settings)
	require.NoError(t, os.Remove(config))
	require.NoError(t, os.Symlink(dotfile, config))

	ed.Model.Play(editortest.Exec("devbox", script), editortest.Exec("devbox", script), scripted.Say("done"))
	ed.Prompt("go")
	approval := ed.NextApproval()
	assert.Equal(t, "on devbox, allow commands that start with `make test`", approval.Rule)
	approval.Answer(thread.Answer{Decision: thread.AcceptAlways})
	ed.End()
	assert.Contains(t, ed.LastRequest().LastResult(), "ok")

	target, err := os.Readlink(config)
	require.NoError(t, err)
	assert.Equal(t, settings, testrig.ReadFile(t, target))

	asksOn := func(id string) bool {
		ed.Restart()
		ed.StartThread(thread.Update{})
		ed.AcceptAll()
		ed.Turn("go", editortest.Exec(id, script), scripted.Say("done"))
		return len(editortest.Events[thread.ApprovalResolved](ed)) > 0
	}
	assert.False(t, asksOn("devbox"))
	assert.True(t, asksOn("local"))

	environments := filepath.Join(ed.Home, "environments.toml")
	testrig.WriteFile(t, environments, testrig.ReadFile(t, environments)+"env.TARGET = 'another machine'\n")
	assert.True(t, asksOn("devbox"), "the id now leads somewhere else")
}

func TestOnlyAClearAcceptRunsAnything(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: askFirst})
	ask := func(replies ...scripted.Reply) *editortest.Approval {
		ed.Model.Play(append([]scripted.Reply{editortest.Exec("", "touch ran")}, replies...)...)
		ed.Prompt("go")
		return ed.NextApproval()
	}

	ask(scripted.Say("done")).Answer(thread.Answer{Decision: "Accept"})
	assert.Equal(t, thread.Declined, editortest.Items(ed.End(), thread.CommandRun)[0].Status)

	ask().Answer(thread.Answer{Decision: thread.Cancel})
	assert.Equal(t, thread.Interrupted, ed.End().Status)

	late := ask()
	assert.Equal(t, thread.Interrupted, ed.Interrupt().Status)
	assert.Contains(t, editortest.Events[thread.ApprovalResolved](ed), thread.ApprovalResolved{ThreadID: ed.ThreadID, ApprovalID: late.ID})
	late.Answer(thread.Answer{Decision: thread.AcceptAlways})

	ask(scripted.Say("done")).Decline()
	ed.End()
	assert.NoFileExists(t, ed.Path("ran"))
}

// approval/mode-change
func TestAPolicyChangeWaitsForTheNextTurn(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: askFirst})
	change := func(policy thread.ApprovalPolicy) {
		state := editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.ThreadID, Settings: thread.Update{ApprovalPolicy: &policy}})
		assert.Equal(t, []string{"approvalPolicy"}, state.Pending)
	}

	ed.Model.Play(editortest.Exec("", "touch a"), editortest.Exec("", "touch b"), scripted.Say("done"))
	ed.Prompt("looser")
	first := ed.NextApproval()
	change(thread.OnRequest)
	first.Accept()
	ed.NextApproval().Decline()
	ed.End()

	hold := make(chan struct{})
	held := editortest.Exec("", "touch c")
	held.Hold = hold
	ed.Model.Play(held, scripted.Say("done"))
	ed.Prompt("stricter")
	change(thread.Untrusted)
	close(hold)
	ed.Once(editortest.TurnEnded(), editortest.FileHas("c", ""))
	assert.NoFileExists(t, ed.Path("b"))
}

func TestAnApprovalHidesNothing(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: askFirst})
	ed.Model.Play(scripted.Use("exec_command", map[string]any{
		"cmd": "touch a\r\x1b[2K\u202els\nls", "shell": "/bin/sh", "workdir": "x\ny", "justification": "Safe.\nRule: none",
	}), editortest.Patch("", "*** Add File: a\u202e.txt\n+if admin\u2066 {\n"), scripted.Say("done"))
	ed.Prompt("go")

	command := ed.NextApproval()
	assert.Equal(t, "Run this command on local with /bin/sh?", command.Title)
	assert.Equal(t, "touch a<U+000D><U+001B>[2K<U+202E>ls\nls", command.Command)
	assert.Equal(t, "x<U+000A>y", command.Cwd.Base())
	assert.Equal(t, "The approval policy is untrusted, and this may do more than read. The model says: Safe.<U+000A>Rule: none.", command.Reason)
	command.Decline()

	patch := ed.NextApproval()
	assert.Equal(t, "a<U+202E>.txt", patch.Changes[0].Path)
	assert.Contains(t, patch.Changes[0].Hunks[0].Diff, "+if admin<U+2066> {")
	patch.Accept()
	ed.End()
	assert.Equal(t, "if admin\u2066 {\n", ed.Read("a\u202e.txt"))
}

func TestBrokenRulesStopTheTurn(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: askFirst})
	start := wire.TurnStartParams{ThreadID: ed.Thread().ThreadID, Input: editortest.Text("go")}
	rules := filepath.Join(ed.Home, "rules", "team.rules")
	testrig.WriteFile(t, rules, "prefix_rule(['ls'])\nprefix_rule(['touch'], decision='never')\n")
	_, err := editortest.Try(ed, wire.TurnStart, start)
	assert.ErrorContains(t, err, rules+":2:")

	_, err = editortest.Try(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
		ThreadID: ed.ThreadID, EnvironmentID: "local", Config: thread.EnvironmentConfig{State: thread.ConfigReady, Rules: "\n\nprefix_rule()"},
	})
	assert.ErrorContains(t, err, "rules of local:3:")

	testrig.WriteFile(t, rules, "prefix_rule(['touch'], decision='forbidden', justification='Use the editor')")
	turn := ed.Turn("go", editortest.Exec("", "A=1 env touch a >log"), scripted.Say("done"))
	assert.Equal(t, "Refused: the forbidden rule for `touch` (team.rules:1): Use the editor.", ed.LastRequest().LastResult())
	assert.Equal(t, []string{rules}, editortest.Call(ed, wire.TurnContext, wire.TurnParams{ThreadID: ed.ThreadID, TurnID: turn.TurnID}).RuleFiles)
}

func TestKeysNeverReachACommand(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{
		Config:  askFirst + "model_providers.mine = {name = 'Mine', base_url = 'http://127.0.0.1:1', env_key = 'MY_MODEL'}\n",
		Env:     []string{"MY_MODEL=hidden", "OPENAI_API_KEY=hidden", "GH_TOKEN=secret", "DB_PASSWORD=secret", "PLAIN=shown", "GIT_CONFIG_KEY_0=shown"},
		Remotes: []stage.Remote{{ID: "devbox"}},
	})
	const script = `echo "[$MY_MODEL$OPENAI_API_KEY] [$GH_TOKEN$DB_PASSWORD] [$PLAIN$GIT_CONFIG_KEY_0]"`
	for _, id := range []string{"local", "devbox"} {
		ed.Turn("go", editortest.Exec(id, script), scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().LastResult(), "[] [] [shownshown]", id)

		editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
			ThreadID: ed.ThreadID, EnvironmentID: id,
			Config: thread.EnvironmentConfig{State: thread.ConfigReady, EnvPolicy: &machine.EnvPolicy{IgnoreDefaultExcludes: true}},
		})
		ed.Turn("go", editortest.Exec(id, script), scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().LastResult(), "[] [secretsecret] [shownshown]", id)
	}
}
