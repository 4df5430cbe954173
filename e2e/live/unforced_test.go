//go:build live

package live

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// The task names no command, and nothing stands between the sidecar and the server.
func TestASmallModelRunsACommandOfItsOwnChoice(t *testing.T) {
	server := startServer(t, "SmolLM2-1.7B-Instruct", "--chat-template-file", "chatml.jinja", "--ctx-size", "8192", "--predict", "150")
	root := testrig.Dir(t, map[string]string{"work/heron.txt": "", "home/config.toml": `
model = "smol"
model_context_window = 8192
model_providers.llama = { base_url = "http://` + server + `/v1", wire_api = "chat", stream_idle_timeout_ms = 1_500_000 }
`})
	run := exec.CommandContext(t.Context(), testrig.Binary(t), "run", "--sandbox", "read-only", "--approval-policy", "never", "--max-steps", "6",
		"Run a shell command that lists the files in this folder, and tell me their names.")
	home := filepath.Join(root, "home")
	run.Dir, run.Env = filepath.Join(root, "work"), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "AGENT_SIDECAR_HOME=" + home}
	output, err := run.CombinedOutput()
	t.Logf("%s", output)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)\[local\] \$ .*heron\.txt.*✓ exit 0`, string(output))
}
