package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// inScratch is agent-sidecar in a folder of the given files, which is its temporary folder too.
func inScratch(t *testing.T, files map[string]string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), args...)
	cmd.Dir = testrig.Dir(t, files)
	cmd.Env = append(os.Environ(), "TMPDIR="+cmd.Dir)
	return cmd
}

func TestDemoPassesAndLeavesNothing(t *testing.T) {
	cmd := inScratch(t, nil, "demo")
	cmd.Env = append(cmd.Env, "AGENT_SIDECAR_HOME=/nowhere", "CODEX_EXEC_SERVER_URL=none")
	run := finish(t, cmd)
	require.Equal(t, finished{run.stdout, "", 0}, run, run.stdout)
	for _, text := range []string{"are scripted", "[devbox] $ ./test.sh", "FAIL 3 at 10", "+  echo $(($1 * $2 - $3))", "PASS", "on local?", "+greeting checked on devbox", "Reverted greet.sh on local", "\nok "} {
		assert.Contains(t, run.stdout, text)
	}
	left, err := os.ReadDir(cmd.Dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestTheManualsScenarioPassesHoweverItIsSaved(t *testing.T) {
	_, scenario, _ := strings.Cut(testrig.ReadFile(t, "../docs/harness.md"), "```toml\n")
	scenario, _, _ = strings.Cut(scenario, "```")
	scenario += `absent = ["port.txt"]` + "\n[[turns]]\nprompt = 'write'\napprovals = [{decision = 'accept'}]\n" +
		"replies = [{tool = 'apply_patch', arguments.input = \"*** Begin Patch\\n*** Add File: a\\n+b\\n*** End Patch\"}, {say = 'ok'}]\n" +
		"expect.files.a = '''\nb\n'''\n"
	run := finish(t, inScratch(t, map[string]string{
		"plain.toml":   scenario,
		"windows.toml": "\ufeff" + strings.ReplaceAll(scenario, "\n", "\r\n"),
	}, "harness", "."))
	assert.Equal(t, 0, run.status, run.stdout+run.stderr)
	assert.Equal(t, 2, strings.Count(run.stdout, "ok   a declined patch"))
}

func TestHarnessDrivesBuffersTerminalsAndRefusals(t *testing.T) {
	run := finish(t, inScratch(t, map[string]string{"s.toml": `
config = 'sandbox_mode = "danger-full-access"'
wire_api = "chat"
files = { "a.txt" = "one\ntwo\n" }

[[turns]]
prompt = "edit"
buffers = { "a.txt" = "😀 mine\none\ntwo\n" }
replies = [
  { status = 503 },
  { tool = "apply_patch", arguments.input = "*** Begin Patch\n*** Update File: {{dir:local}}/a.txt\n-two\n+2\n*** End Patch" },
  { tool = "exec_command", arguments = { cmd = "read x; echo got $x", tty = true, yield_time_ms = 1 } },
  { tool = "write_stdin", arguments = { session_id = "{{session}}", chars = "it\n", yield_time_ms = 30000 } },
  { say = "w{{n}} ", repeat = 3 },
]
expect = { buffers."a.txt" = "😀 mine\none\n2\n", answer = "w0 w1 w2", model_saw = ["got it"] }

[[turns]]
prompt = "elsewhere"
settings.environments = [{ environmentId = "mars" }]
expect = { status = "refused", error = "mars" }
`}, "harness", "s.toml"))
	assert.Equal(t, 0, run.status, run.stdout+run.stderr)
}

func TestEveryExpectationCanFail(t *testing.T) {
	run := finish(t, inScratch(t, map[string]string{"s.toml": `config = 'approval_policy = "untrusted"'
files = { a = "one" }
[[turns]]
prompt = "secret"
buffers = { a = "two" }
replies = [{ tool = "exec_command", arguments.cmd = "touch b" }, { say = "bye" }, { say = "unused" }]
approvals = [{ contains = "rm", decision = "accept" }]
[turns.expect]
status = "failed"
error = "oops"
answer = "hello"
commands = [{ exit_code = 0 }]
files = { a = "1" }
buffers = { a = "2" }
absent = ["a"]
model_saw = ["unicorn"]
model_never_saw = ["secret"]
`}, "harness", "s.toml"))
	assert.Equal(t, 1, run.status)
	for _, where := range []string{
		"6: turns.replies", "7: turns.approvals", "9: turns.expect.status", "10: turns.expect.error", "11: turns.expect.answer",
		"12: turns.expect.commands", "13: turns.expect.files.a\n    expected: \"1\"\n    actual:   \"one\"\n",
		"14: turns.expect.buffers.a", "15: turns.expect.absent", "16: turns.expect.model_saw", "17: turns.expect.model_never_saw",
	} {
		assert.Contains(t, run.stdout, "s.toml:"+where)
	}
}

func TestAScenarioThatHangsTimesOut(t *testing.T) {
	run := finish(t, inScratch(t, map[string]string{"s.toml": `
config = 'sandbox_mode = "danger-full-access"'
[[turns]]
prompt = "wait"
replies = [{ tool = "exec_command", arguments = { cmd = "sleep 600", yield_time_ms = 30000 } }]
`}, "harness", "--timeout", "200ms", "s.toml"))
	assert.Equal(t, 1, run.status)
	assert.Regexp(t, "longer than 200ms|deadline exceeded", run.stdout) // the latter if it had yet to start
}

func TestABadScenarioIsRefusedByName(t *testing.T) {
	const turn = "[[turns]]\nprompt = 'p'\n"
	for cause, scenario := range map[string]string{
		"at least one turn":          ``,
		"reads version 1":            `version = 2`,
		"s.toml:3: turns.expct":      turn + `expct.answer = ""`,
		"sandbox":                    turn + `settings.sandbox = "x"`,
		"needs a decision":           turn + `approvals = [{}]`,
		"a call needs a tool":        turn + `replies = [{arguments.a = 1}]`,
		"repeat must be":             turn + `replies = [{say = "a", repeat = 1000001}]`,
		"without --serve":            turn + `replies = [{hold = "a"}]`,
		`no machine "box"`:           turn + `expect.absent = ["box:a"]`,
		"outside its folder":         "files = {'../a' = ''}\n" + turn,
		"an id must be a plain name": "environments = [{id = '../a'}]\n" + turn,
	} {
		run := finish(t, inScratch(t, map[string]string{"s.toml": scenario}, "harness", "s.toml"))
		assert.Equal(t, 1, run.status, cause)
		assert.Contains(t, run.stdout+run.stderr, cause)
	}
}

func TestHarnessServesAnotherEditor(t *testing.T) {
	ctx := testrig.Context(t)
	cmd := inScratch(t, map[string]string{"s.toml": `
config = 'sandbox_mode = "danger-full-access"'
environments = [{ id = "devbox" }]
otherwise.say = "pardon?"
[[turns]]
prompt = "work"
replies = [{ status = 503 }, { tool = "exec_command", arguments = { environment_id = "devbox", cmd = "echo x >> log" } }, { say = "worked" }]
[[turns]]
prompt = "work slowly"
replies = [{ say = "at last", hold = "slow" }]
`}, "harness", "--serve", "s.toml")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	transport := rpc.Lines(stdout, stdin)
	line, err := transport.ReadMessage()
	require.NoError(t, err)
	var places struct {
		Workspace    string            `json:"workspace"`
		Environments map[string]string `json:"environments"`
		Env          map[string]string `json:"env"`
	}
	require.NoError(t, json.Unmarshal(line, &places))
	control := rpc.NewConn(transport, rpc.Options{})
	control.Start(new(rpc.Routes))

	answers := make(chan string, 1)
	options := client.Options{Program: testrig.Binary(t), Workspace: places.Workspace, Env: []string{"PATH=" + os.Getenv("PATH")},
		Notified: func(_ string, _ []byte, event thread.Event) {
			if done, ok := event.(thread.ItemCompleted); ok && done.Item.Type == thread.AgentMessage {
				answers <- done.Item.Text
			}
		}}
	for name, value := range places.Env {
		options.Env = append(options.Env, name+"="+value)
	}
	editor, err := client.Start(ctx, options)
	require.NoError(t, err)
	defer editor.Close()
	state, err := rpc.Call(ctx, editor.Conn(), wire.ThreadStart, wire.ThreadStartParams{})
	require.NoError(t, err)
	ask := func(prompt string) string {
		outcome, err := editor.RunTurn(ctx, wire.TurnStartParams{ThreadID: state.ThreadID, Input: editortest.Text(prompt)})
		require.NoError(t, err)
		require.Equal(t, thread.Completed, outcome.Status, outcome.Error)
		return <-answers
	}
	type object = map[string]any
	steer := func(method string, params object) (result object) {
		assert.NoError(t, control.Call(ctx, method, params, &result))
		return result
	}

	assert.Equal(t, "worked", ask("please work"))
	assert.Equal(t, "worked", ask("work again"))
	assert.Equal(t, "x\nx\n", testrig.ReadFile(t, places.Environments["devbox"]+"/log"))
	assert.Equal(t, "pardon?", ask("sing"))
	steer("play", object{"replies": []object{{"say": "la"}}})
	assert.Equal(t, "la", ask("sing"))

	held := make(chan object, 1)
	go func() {
		held <- steer("requests", object{"atLeast": 9, "from": 8})
		assert.Empty(t, answers)
		steer("release", object{"gate": "slow"})
		close(held)
	}()
	assert.Equal(t, "at last", ask("work slowly"))
	assert.Contains(t, (<-held)["requests"].([]any)[0].(object)["text"], "work slowly")
	<-held
	steer("stop", object{"environmentId": "devbox"})
	steer("start", object{"environmentId": "devbox"})

	require.NoError(t, editor.Close())
	require.NoError(t, control.Close())
	require.NoError(t, cmd.Wait())
	assert.NoDirExists(t, places.Workspace)
}
