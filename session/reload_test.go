package session

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

const brokenRules = "prefix_rule("

func (r *rig) selected() []string { return r.session.version().SelectedIDs() }

func (r *rig) warnings() string {
	var messages []string
	for _, warning := range eventsOf[thread.Warning](r) {
		messages = append(messages, warning.Message)
	}
	return strings.Join(messages, "\n")
}

func TestANewMachineJoinsAThreadThatHadThemAll(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.addRemote("box", "", "")
	r.turn("go", done())
	r.addRemote("new", "", "")
	assert.Contains(t, r.turn("go", shell("new", "echo on $MACHINE"), done()).LastResult(), "on new")

	require.NoError(t, r.session.Update(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "box"}}}))
	r.addRemote("later", "", "")
	r.turn("go", done())
	assert.Equal(t, []string{"box"}, r.selected(), "a choice of machines stands")
}

func TestAMachinesRulesAndWorkdirFollowTheFileAndItsCommandsRunOn(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"elsewhere/file": ""})
	r.addRemote("box", "", "")
	r.turn("go", scripted.Use("exec_command", args{"environment_id": "box", "cmd": "read word; echo got $word", "tty": true, "yield_time_ms": 250}), done())
	told := r.session.State().Settings.Environments

	r.write("home/environments.toml", strings.Replace(r.remotes, r.path("box"), r.path("elsewhere"), 1)+`rules = 'prefix_rule(["rm"], "forbidden")'`)
	results := r.turn("go", shell("box", "pwd"), shell("box", "rm file"),
		scripted.Use("write_stdin", args{"session_id": 1, "chars": "this\n", "yield_time_ms": 30_000}), done()).Results()
	assert.Contains(t, results[1], r.path("elsewhere"))
	assert.Contains(t, results[2], "forbidden")
	assert.Contains(t, results[3], "got this")

	// An editor that sends back what it was told earlier lifts no rule.
	require.NoError(t, r.session.Update(thread.Update{Environments: &told}))
	assert.Contains(t, r.turn("go", shell("box", "rm file"), done()).LastResult(), "forbidden")
}

func TestRemovingAMachineLeavesTheOthersAndEndsNoCommand(t *testing.T) {
	for _, resumed := range []bool{false, true} {
		r := newRig(t, unconfined, nil)
		r.addRemote("stays", "", "")
		without := r.remotes
		r.addRemote("box", "", "")
		r.start(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "box"}, {EnvironmentID: "stays"}}})
		r.turn("go", scripted.Use("exec_command", args{"cmd": "read word; echo got $word", "tty": true, "yield_time_ms": 250}), done())

		r.write("home/environments.toml", without)
		if resumed {
			r.reopen()
		}
		results := r.turn("go", shell("stays", "echo on $MACHINE"), shell("box", "true"), shell("", "true"), done()).Results()
		assert.Contains(t, results[1], "on stays")
		assert.Contains(t, results[2], `"box" is not selected`)
		assert.Contains(t, results[3], "name one with environment_id", "nothing stands in for the primary")
		assert.Contains(t, r.warnings(), `"box" is no longer configured, so this thread goes on without it.`)
		if !resumed {
			running, err := r.session.Terminals().Live(1)
			require.NoError(t, err)
			require.NoError(t, running.Write(r.ctx, []byte("this\n")))
			r.awaitOutput("got this")
		}
	}
}

func TestNothingStandsInForARemovedPrimary(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"local/notes": "of local"})
	r.remotes = "default = 'box'\n"
	r.addRemote("box", "", "")
	r.turn("go", done())
	r.write("home/environments.toml", "")
	for range 2 {
		request := r.turn("see @notes", shell("", "touch a"), done())
		assert.NoFileExists(t, r.path("local/a"))
		assert.NotContains(t, request.Text(), "of local")
		assert.NotContains(t, latest(request, "environment_context"), `primary="true"`)
		_, _, _, err := r.session.ReadFile(r.ctx, "", "notes")
		assert.Error(t, err)
		r.reopen()
	}
	r.write("home/environments.toml", r.remotes)
	assert.Contains(t, r.turn("go", shell("", "echo on $MACHINE"), done()).LastResult(), "on box")
}

func TestANewRouteGetsNoUndoAndNoTyping(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.addRemote("box", "", "")
	edited := r.prompt("go", scripted.Use("edit_file", args{"environment_id": "box", "path": "new", "old_string": "", "new_string": "text"}),
		scripted.Use("exec_command", args{"environment_id": "box", "cmd": "cat", "tty": true, "yield_time_ms": 250}), done())
	r.complete(edited)

	r.write("home/environments.toml", r.remotes+"env.ELSEWHERE = 'yes'")
	assert.Contains(t, r.turn("go", scripted.Use("write_stdin", args{"session_id": 1, "chars": "a"}), done()).LastResult(), "pointed elsewhere")
	undo, err := r.session.Undo(r.ctx, edited, nil)
	require.NoError(t, err)
	assert.Contains(t, undo.Summary, "may now lead to a different machine")
	assert.FileExists(t, r.path("box/new"))
}

func TestAnUpdateMeansWhatItSaysWhenTheFileHasJustChanged(t *testing.T) {
	r := newRig(t, "", map[string]string{"elsewhere/file": ""})
	r.addRemote("box", "", "sandbox_mode = 'danger-full-access'")
	told := r.start(thread.Update{}).session.State().Settings.Environments

	r.remotes = strings.NewReplacer(r.path("box"), r.path("elsewhere"), "sandbox_mode", "#").Replace(r.remotes)
	r.addRemote("prod", "", "")
	for range 2 {
		require.NoError(t, r.session.Update(thread.Update{Environments: &told}))
		now := r.session.State().Settings.Environments
		require.Len(t, now, 2)
		assert.Equal(t, thread.FromThread, now[1].Config.State, "what the file has taken back stays so")
	}

	chosen := []thread.Selection{{EnvironmentID: "box", Cwd: machine.Path(r.path("elsewhere"))}, {EnvironmentID: "prod"}}
	require.NoError(t, r.session.Update(thread.Update{Environments: &chosen}))
	r.turn("go", done())
	r.write("home/environments.toml", strings.ReplaceAll(r.remotes, "workdir = \""+r.root, "workdir = \"/moved"))
	r.reopen()
	now := r.session.State().Settings.Environments
	assert.Equal(t, []machine.Path{chosen[0].Cwd, "/moved/prod"}, []machine.Path{now[0].Cwd, now[1].Cwd})
}

func TestABrokenFileRefusesTheTurnAndLosesNoMachine(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.addRemote("box", "", "")
	r.turn("go", done())
	r.write("home/environments.toml", r.remotes+"[[")
	_, err := r.session.StartTurn(Prompt{Input: text("go")})
	require.ErrorContains(t, err, "environments.toml")

	r.write("home/environments.toml", r.remotes)
	assert.Contains(t, r.turn("go", shell("box", "echo on $MACHINE"), done()).LastResult(), "on box")
}

func TestEveryWayToChangeAnOwnersConfigChecksIt(t *testing.T) {
	for cause, config := range map[string]thread.EnvironmentConfig{
		"rules of local": {Rules: brokenRules},
		"inherit":        {EnvPolicy: &machine.EnvPolicy{Inherit: "some"}},
		"mcp":            {MCP: &thread.MCPPolicy{Deny: []string{"["}}},
		"sandbox mode":   {SandboxMode: "tight"},
	} {
		config.State = thread.ConfigReady
		broken := thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "local", Config: config}}}
		r := newRig(t, "", nil).start(thread.Update{})
		_, err := r.host.Start("/", broken)
		assert.ErrorContains(t, err, cause)
		_, err = r.session.StartTurn(Prompt{Input: text("go"), Settings: broken})
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, r.session.Update(broken), cause)
		assert.ErrorContains(t, r.session.Configure("local", config), cause)

		mended := thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.ReadOnly}
		require.NoError(t, r.session.Update(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "local", Config: mended}}}))
		r.turn("go", done())
	}
}

func TestAThreadThatWasStoredWithBrokenRulesOpens(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.turn("go", done())
	stored := settingsRecord(r.session.version())
	stored.EditorConfigs = map[string]thread.EnvironmentConfig{"local": {State: thread.ConfigReady, Rules: brokenRules}}
	r.session.record(stored)

	r.reopen()
	assert.Contains(t, r.warnings(), `Nothing runs on "local"`)
	assert.Contains(t, r.turn("go", shell("", "touch a"), done()).LastResult(), "not available")
	require.NoError(t, r.session.Configure("local", thread.EnvironmentConfig{State: thread.ConfigReady}))
	r.turn("go", shell("", "touch a"), done())
	assert.FileExists(t, r.path("local/a"))
}

func TestTheUsersOwnInstructionsNeedNoLocalEnvironment(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"home/AGENTS.md": "Be brief."})
	r.remotes = "include_local = false\ndefault = 'box'\n"
	r.addRemote("box", "", "")
	assert.Contains(t, r.turn("go", done()).Text(), "Be brief.")
	_, _, warnings := r.session.Skills(r.ctx)
	assert.Empty(t, warnings)
}
