//go:build interop

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// longText takes several records, in each direction.
func longText() string { return strings.Repeat("0123456789", 20_000) }

func TestInteropRendezvousOursToEither(t *testing.T) {
	for name, start := range map[string]func(t *testing.T, far, files, url string){
		"ours": func(t *testing.T, far, files, url string) { dialOut(t, far, files, url) },
		"Codex": func(t *testing.T, far, _, url string) {
			codex := farCommand(far, testrig.Codex(t), "exec-server", "--remote", url, "--environment-id", "far")
			codex.Env = append(codex.Env, "CODEX_HOME="+testrig.CodexHome(t), "CODEX_API_KEY="+executorToken)
			startDaemon(t, codex)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files, far := rendezvousFiles(t), testrig.Dir(t, map[string]string{"long.txt": longText() + "\nold\n"})
			url := startRendezvous(t, files, "http://127.0.0.1:0").line()
			start(t, far, files, url)

			ed := editortest.Start(t, stage.Plan{Config: "sandbox_mode = 'danger-full-access'", Env: rendezvousVariables("AGENT_SIDECAR", url)})
			ed.Thread()
			ed.Await(editortest.EnvironmentIs("remote", thread.Ready))
			workOn(t, ed, "", far)
			ed.Turn("edit", editortest.Patch("", "*** Update File: long.txt\n-old\n+new\n"), scripted.Say("done"))
			assert.Equal(t, longText()+"\nnew\n", testrig.ReadFile(t, far+"/long.txt"))
		})
	}
}

func TestInteropRendezvousCodexToOurs(t *testing.T) {
	t.Parallel()
	files, far := rendezvousFiles(t), testrig.Dir(t, map[string]string{"long.txt": longText() + "\nold\n"})
	url := startRendezvous(t, files, "http://127.0.0.1:0").line()
	dialOut(t, far, files, url)
	model, err := scripted.Start(
		scripted.Use("exec_command", map[string]any{"cmd": "echo on $HARNESS_MACHINE", "login": false}),
		scripted.Reply{Calls: []scripted.Call{{
			Name: "apply_patch", Freeform: true,
			Arguments: "*** Begin Patch\n*** Update File: long.txt\n@@\n-old\n+new\n*** End Patch\n",
		}}},
		scripted.Say("done"),
	)
	require.NoError(t, err)
	defer model.Close()

	runCodex(t, model, far, "danger-full-access", rendezvousVariables("CODEX", url)...)

	require.NoError(t, model.Err())
	assert.Contains(t, model.Requests()[1].LastResult(), "on far")
	assert.Equal(t, longText()+"\nnew\n", testrig.ReadFile(t, far+"/long.txt"))
}

func TestInteropWebsocketToCodex(t *testing.T) {
	t.Parallel()
	far := testrig.Dir(t, map[string]string{"token": "secret"})
	codex := farCommand(far, testrig.Codex(t), "exec-server", "--listen", "ws://127.0.0.1:0", "--ws-auth", "capability-token", "--ws-token-file", far+"/token")
	codex.Env = append(codex.Env, "CODEX_HOME="+testrig.CodexHome(t))
	workOn(t, editortest.Start(t, farEntry("url = %q\nauth_bearer_token = 'secret'", startDaemon(t, codex).line())), "far", far)
}
