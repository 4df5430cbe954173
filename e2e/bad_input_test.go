package e2e

import (
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestBadMessagesAreAnsweredAndTheSidecarLives(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{})
	cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t))
	cmd.Dir, cmd.Env = set.Dir(thread.LocalID), set.Environ()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	replies := rpc.Headers(stdout, stdin)

	answer := func(input string) string {
		_, err := io.WriteString(stdin, input)
		require.NoError(t, err)
		reply, err := replies.ReadMessage()
		require.NoError(t, err)
		return string(reply)
	}
	frame := func(body string) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body) }
	call := func(method, params string) string {
		return frame(fmt.Sprintf(`{"jsonrpc":"2.0","id":7,"method":%q,"params":%s}`, method, params))
	}

	assert.Contains(t, answer(call("agent/thread/start", "{}")), "send initialize first")
	require.Contains(t, answer(call("initialize", `{"capabilities":{}}`)), "serverInfo")
	for _, c := range []struct{ name, input, code, cause string }{
		{"malformed JSON", frame(`{"jsonrpc":"2.0",`), "-32700", "not valid JSON"},
		{"no framing", `{"jsonrpc":"2.0","id":7,"method":"shutdown"}` + "\n", "-32700", "Content-Length"},
		{"a batch", frame(`[]`), "-32600", "not a single JSON-RPC 2.0 message"},
		{"an unknown method", call("agent/fly", "{}"), "-32601", "agent/fly"},
		{"a wrong type", call("agent/turn/start", `{"threadId":1}`), "-32602", "threadId"},
		{"deep nesting", call("agent/thread/start", `{"x":`+strings.Repeat("[", 20_000)+strings.Repeat("]", 20_000)+"}"), "-32602", "depth"},
		{"an unknown thread", call("agent/turn/interrupt", `{"threadId":"nope"}`), "-32803", "nope"},
		{"one byte too many", frame(`{"id":7,"method":"x","params":"` + strings.Repeat("x", rpc.MaxMessageSize-32) + `"}`), "-32600", "64 MiB"},
	} {
		reply := answer(c.input)
		assert.Contains(t, reply, `"code":`+c.code, c.name)
		assert.Contains(t, reply, c.cause, c.name)
		assert.Less(t, len(reply), 2000, c.name)
		require.Contains(t, answer(call("agent/environment/list", "{}")), `"id":"local"`, "after %s", c.name)
	}

	require.NoError(t, stdin.Close())
	assert.NoError(t, cmd.Wait(), "the end of stdin is a clean exit")
}

func TestWrongToolArgumentsGoBackToTheModel(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	cases := []struct {
		call  scripted.Call
		cause string
	}{
		{scripted.Call{Name: "exec_command", Arguments: `{"cmd": "touch ran`}, "JSON"},
		{scripted.Call{Name: "exec_command", Arguments: `{"cmd": 5}`}, "cmd"},
		{scripted.Call{Name: "exec_command", Arguments: `{}`}, "cmd"},
		{scripted.Call{Name: "exec_command", Arguments: `{"cmd": "touch ran", "environment_id": "mars"}`}, "mars"},
		{scripted.Call{Name: "write_stdin", Arguments: `{"session_id": 4242}`}, "4242"},
		{scripted.Call{Name: "apply_patch", Arguments: `{"input": "hello"}`}, "Begin Patch"},
		{scripted.Call{Name: "teleport", Arguments: `{}`}, "teleport"},
	}
	var reply scripted.Reply
	for _, c := range cases {
		reply.Calls = append(reply.Calls, c.call)
	}
	ed.Turn("go", reply, scripted.Say("sorry"))

	results := ed.LastRequest().Results()
	require.Len(t, results, len(cases))
	for i, c := range cases {
		assert.Contains(t, results[i], c.cause, c.call.Arguments)
	}
	assert.NoFileExists(t, ed.Path("ran"))
}

func TestAConfigErrorNamesFileLineAndKey(t *testing.T) {
	for file, text := range map[string]string{
		"config.toml":       "# mine\n\napproval_polcy = \"never\"\n",
		"environments.toml": "[[environments]]\nid = \"box\"\nprogam = \"x\"\n",
	} {
		t.Run(file, func(t *testing.T) {
			ed := editortest.Start(t, stage.Plan{Home: stage.Files{file: text}})
			_, err := editortest.Try(ed, wire.ThreadStart, wire.ThreadStartParams{})
			assert.ErrorContains(t, err, ed.Home+"/"+file+":3")
			assert.Regexp(t, `approval_polcy.*approval_policy|progam.*program`, err.Error())

			testrig.WriteFile(t, ed.Home+"/environments.toml", "")
			testrig.WriteFile(t, ed.Home+"/config.toml", ed.Model.Config(""))
			ed.Turn("mended, with no restart", scripted.Say("ok"))
		})
	}
}

func TestWithNoModelTheErrorGivesTheLinesToAdd(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{NoModel: true})
	_, err := editortest.Try(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.Thread().ThreadID, Input: editortest.Text("hi")})
	var refusal *jsonrpc2.Error
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, string(refusal.Data), `"noModel":true`)

	// Those very lines work, once they name a real server.
	_, lines, _ := strings.Cut(refusal.Message, "\n\n")
	lines = strings.NewReplacer("http://127.0.0.1:8080/v1", ed.Model.URL, "env_key", "# env_key").Replace(lines)
	testrig.WriteFile(t, ed.Home+"/config.toml", lines)
	ed.StartThread(thread.Update{})
	ed.Turn("hi", scripted.Say("hello"))
}

func TestADeadRemoteFailsItsCallsAndNothingRunsElsewhere(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{
		Config: `sandbox_mode = "danger-full-access"`,
		Files:  stage.Files{"launch": "#!/bin/sh\necho 'no route to devbox' >&2\nexit 255\n"},
		Home: stage.Files{"environments.toml": `
default = "devbox"
[[environments]]
id = "devbox"
program = "{{dir:local}}/launch"
workdir = "{{dir:local}}"
`},
	})
	ed.Turn("go",
		editortest.Exec("", "touch primary"),
		editortest.Exec("devbox", "touch named"),
		editortest.Patch("devbox", "*** Add File: patched\n+x\n"),
		editortest.Exec("local", "echo still here"),
		scripted.Say("devbox is down"))

	results := ed.LastRequest().Results()
	require.Len(t, results, 4)
	for i, name := range []string{"primary", "named", "patched"} {
		assert.Contains(t, results[i], "no route to devbox")
		assert.NoFileExists(t, ed.Path(name))
	}
	assert.Contains(t, results[3], "still here")
}
