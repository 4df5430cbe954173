//go:build interop

package acp_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestInteropWithTheTypeScriptSDK(t *testing.T) {
	modules := os.Getenv("AGENT_SIDECAR_TEST_NODE_MODULES")
	require.DirExists(t, modules, "run this test with `make test-interop`")
	script, err := filepath.Abs("testdata/client.mjs")
	require.NoError(t, err)

	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"a.txt": "old\n"}, Remotes: []stage.Remote{{ID: "devbox"}}})
	set.Model.Play(
		scripted.Fail(503),
		scripted.Use("update_plan", map[string]any{"plan": []any{map[string]any{"step": "work", "status": "in_progress"}}}),
		editortest.Exec("devbox", "touch ran"),
		editortest.Patch("local", "*** Update File: a.txt\n-old\n+new\n"),
		scripted.Reply{Reasoning: []string{"Hm."}, Text: []string{"All ", "done."}},
		editortest.Exec("devbox", "echo waiting$((1+1)); sleep 600"),
		scripted.Say("Again."))

	cmd := exec.CommandContext(testrig.Context(t), "node", script, testrig.Binary(t), modules)
	cmd.Dir, cmd.Env = set.Dir(thread.LocalID), append(set.Environ(), "AGENT_SIDECAR_LOG=warn")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	t.Log(string(output))
	assert.Contains(t, string(output), "messages fit the schema")
	assert.FileExists(t, set.Path("devbox:ran"))
	assert.Zero(t, set.Model.Remaining())
}
