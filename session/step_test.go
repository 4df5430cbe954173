package session

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

// latest returns what the model was last told about a topic.
func latest(request scripted.Request, topic string) string {
	for _, text := range slices.Backward(request.Texts(model.User)) {
		if strings.HasPrefix(text, "<"+topic+">") {
			return text
		}
	}
	return ""
}

// addSlowRemote adds a machine that goes on starting until the returned function
// is called, and then runs the shell script after.
func (r *rig) addSlowRemote(id, after string) (release func()) {
	fifo := r.path(id + ".gate")
	require.NoError(r.t, syscall.Mkfifo(fifo, 0o600))
	r.addRemote(id, fmt.Sprintf("cat %s; %s", fifo, after), "")
	return func() { require.NoError(r.t, os.WriteFile(fifo, nil, 0)) }
}

func waitFor(id string) scripted.Reply {
	return scripted.Use("wait_for_environment", args{"environment_id": id})
}

func configured(id string, state thread.ConfigState) thread.Selection {
	return thread.Selection{EnvironmentID: id, Config: thread.EnvironmentConfig{State: state}}
}

func TestEachCallRunsOnTheMachineItNames(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.remotes = "default = 'zeta'\n"
	r.addRemote("alpha", "", "")
	r.addRemote("zeta", "", "")
	const where = `echo "${MACHINE:-here} $PWD"`
	request := r.turn("go", shell("", where), shell("alpha", where), shell("local", where), done())

	for i, want := range []string{"zeta " + r.path("zeta"), "alpha " + r.path("alpha"), "here " + r.path("local")} {
		assert.Contains(t, request.Results()[i], "Output:\n"+want+"\n")
	}
	assert.Equal(t, []string{"zeta", "local", "alpha"}, r.selected())
	assert.Contains(t, latest(request, "environment_context"), `<environment id="zeta" primary="true"><cwd>`+r.path("zeta"))
}

func TestNothingFallsBackToAnotherMachine(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.addRemote("dead", "echo 'no route to host' >&2; exit 255", "")
	for _, id := range []string{"unselected", "pending", "refused"} {
		r.addRemote(id, "", "")
	}
	refused := configured("refused", thread.ConfigFailed)
	refused.Config.Reason = "quota"
	r.start(selecting(thread.Selection{EnvironmentID: "dead"}, thread.Selection{EnvironmentID: "local"}, configured("pending", thread.ConfigPending), refused))

	touch := "touch " + r.path("ran")
	results := r.turn("go",
		shell("", touch), shell("dead", touch), shell("unselected", touch), shell("mars", touch), shell("pending", touch), shell("refused", touch),
		scripted.Use("exec_command", args{"cmd": touch, "environmentId": "local"}), done(),
	).Results()

	assert.NoFileExists(t, r.path("ran"))
	for i, want := range []string{
		"no route to host", "no route to host", `"unselected" is not selected`, `"mars" is not selected`,
		"has yet to configure it", "could not configure it: quota", `no parameter "environmentId"`,
	} {
		assert.Contains(t, results[i], want)
	}
}

func TestWithoutADefaultNoMachineToolIsOffered(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"home/environments.toml": "default = 'none'"})
	request := r.turn("go", shell("local", "touch "+r.path("ran")), done())

	assert.Empty(t, r.session.State().Settings.Environments)
	assert.Equal(t, []string{"update_plan"}, request.ToolNames())
	assert.Contains(t, request.LastResult(), `"exec_command" is not available`)
	assert.NoFileExists(t, r.path("ran"))
}

func TestAStartingMachineHoldsUpOnlyItsOwnCalls(t *testing.T) {
	r := newRig(t, unconfined, nil)
	release := r.addSlowRemote("box", "")
	id := r.prompt("go", shell("local", "true"), shell("box", "echo on $MACHINE"), done())

	second := r.awaitRequest(2)
	assert.Contains(t, latest(second, "environment_context"), "<status>starting</status>")
	release()

	last := r.complete(id)
	assert.Contains(t, last.LastResult(), "on box")
	assert.NotContains(t, latest(last, "environment_context"), "<status>")
}

func TestWaitForEnvironment(t *testing.T) {
	r := newRig(t, unconfined, nil)
	releaseGood, releaseBad := r.addSlowRemote("good", ""), r.addSlowRemote("bad", "echo refused >&2; exit 1")
	id := r.prompt("go", waitFor("good"), waitFor("bad"), waitFor("mars"), waitFor("local"), done())
	r.awaitRequest(1)
	releaseGood()
	r.awaitRequest(2)
	releaseBad()

	last := r.complete(id)
	results := last.Results()
	assert.JSONEq(t, `{"environment_id":"good","status":"ready"}`, results[0])
	assert.Contains(t, results[1], "refused")
	assert.Contains(t, results[2], "is not selected")
	assert.JSONEq(t, `{"environment_id":"local","status":"ready"}`, results[3])
	assert.Contains(t, latest(last, "environment_context"), "<status>failed</status>")
}

func TestTheSelectionNeverDriftsWithinATurn(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"elsewhere/file": ""})
	r.addRemote("box", "", "")
	r.start(selecting(thread.Selection{EnvironmentID: "local"}))
	first, release := held(shell("", "true"))
	id := r.prompt("go", first, shell("", "pwd"), shell("box", "true"), done())
	r.awaitRequest(1)
	require.NoError(t, r.session.Update(selecting(
		thread.Selection{EnvironmentID: "box"}, thread.Selection{EnvironmentID: "local", Cwd: machine.Path(r.path("elsewhere"))})))
	release()

	results := r.complete(id).Results()
	assert.Contains(t, results[1], r.path("local"))
	assert.Contains(t, results[2], "is not selected")
	assert.Contains(t, r.turn("again", shell("local", "pwd"), done()).LastResult(), r.path("elsewhere"))
}

func TestAnOwnersAnswerResolvesPendingAtTheNextStep(t *testing.T) {
	r := newRig(t, unconfined, nil).start(selecting(configured("local", thread.ConfigPending)))
	ready := func(word string) thread.EnvironmentConfig {
		return thread.EnvironmentConfig{State: thread.ConfigReady, EnvPolicy: &machine.EnvPolicy{Set: map[string]string{"WORD": word}}}
	}
	first, release := held(shell("", "echo $WORD"))
	id := r.prompt("go", first, shell("", "echo $WORD"), done())
	assert.Contains(t, latest(r.awaitRequest(1), "environment_context"), "<status>starting</status>")

	require.NoError(t, r.session.Configure("local", ready("first")))
	assert.Empty(t, r.session.State().Pending)
	require.NoError(t, r.session.Configure("local", ready("second")))
	assert.Equal(t, []string{"environments"}, r.session.State().Pending)
	release()

	results := r.complete(id).Results()
	assert.Contains(t, results[0], "has yet to configure it", "a call runs against the step that advertised it")
	assert.Contains(t, results[1], "Output:\nfirst\n", "a second answer waits for the next turn")
	assert.Contains(t, r.turn("again", shell("", "echo $WORD"), done()).LastResult(), "Output:\nsecond\n")
}

func TestWaitingForAnOwner(t *testing.T) {
	for want, answer := range map[string]thread.EnvironmentConfig{
		`"status":"ready"`: {State: thread.ConfigReady},
		"no licence":       {State: thread.ConfigFailed, Reason: "no licence"},
	} {
		r := newRig(t, unconfined, nil).start(selecting(configured("local", thread.ConfigPending)))
		id := r.prompt("go", waitFor("local"), done())
		awaitEvent(r, func(e thread.ItemStarted) bool { return e.Item.Type == thread.ToolUse })
		require.NoError(t, r.session.Configure("local", answer))
		assert.Contains(t, r.complete(id).LastResult(), want)
	}
}

func TestAThreadUpdateNeverOverwritesAnOwnersConfig(t *testing.T) {
	r := newRig(t, "", nil)
	r.addRemote("prod", "", "sandbox_mode = 'read-only'")
	r.start(thread.Update{})
	modeOf := func(i int) sandbox.Mode {
		c := r.session.version()
		return c.Effective(c.Settings.Environments[i]).SandboxMode
	}

	require.NoError(t, r.session.Update(thread.Update{SandboxMode: new(sandbox.FullAccess)}))
	assert.Equal(t, sandbox.FullAccess, modeOf(0), "fromThread follows the thread")
	assert.Equal(t, sandbox.ReadOnly, modeOf(1))

	require.NoError(t, r.session.Update(selecting(r.session.State().Settings.Environments...)), "an editor may send back what it got")
	require.NoError(t, r.session.Update(selecting()))
	require.NoError(t, r.session.Update(selecting(configured("prod", thread.FromThread))))
	assert.Equal(t, sandbox.ReadOnly, modeOf(0), "selecting it again must not shed its config")

	looser := thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.FullAccess}
	assert.ErrorContains(t, r.session.Update(selecting(thread.Selection{EnvironmentID: "prod", Config: looser})), "from its owner")
	require.NoError(t, r.session.Configure("prod", looser))
	assert.Equal(t, sandbox.FullAccess, modeOf(0))
	assert.ErrorContains(t, r.session.Configure("local", looser), "is not selected")
}

func TestFullAccessNeedsEverySelectedMachine(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.addRemote("box", "", "")
	r.start(thread.Update{})
	for _, tc := range []struct {
		config thread.EnvironmentConfig
		want   bool
	}{
		{thread.EnvironmentConfig{State: thread.ConfigPending}, false},
		{thread.EnvironmentConfig{State: thread.ConfigFailed}, false},
		{thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.WorkspaceWrite}, false},
		{thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.FullAccess}, true},
		{thread.EnvironmentConfig{State: thread.FromThread}, true},
	} {
		require.NoError(t, r.session.Configure("box", tc.config))
		assert.Equal(t, tc.want, r.session.State().FullAccess, "%+v", tc.config)
	}
	require.NoError(t, r.session.Update(thread.Update{ApprovalPolicy: new(thread.OnRequest)}))
	assert.False(t, r.session.State().FullAccess)
}

func TestEachMachineHasItsOwnWritableRoots(t *testing.T) {
	r := newRig(t, "", nil)
	r.addRemote("box", "", "")
	r.start(thread.Update{}).awaitBox()

	lines := strings.Split(latest(r.turn("go", done()), "environment_context"), "\n")
	for id, other := range map[string]string{"local": "box", "box": "local"} {
		line := lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `id="`+id+`"`) })]
		assert.Contains(t, line, "<writable>"+r.path(id)+"</writable>")
		assert.NotContains(t, line, r.path(other))
	}
}

func TestUnchangedCircumstancesAreNotRepeated(t *testing.T) {
	r := newRig(t, unconfined, map[string]string{"local/AGENTS.md": "Use tabs."})
	r.turn("one", shell("", "true"), done())
	last := r.turn("two", done())

	assert.Equal(t, 1, strings.Count(strings.Join(last.Texts(model.User), ""), "Use tabs."))
	assert.Equal(t, 1, strings.Count(strings.Join(last.Texts(model.User), ""), "<environment_context>"))
}
