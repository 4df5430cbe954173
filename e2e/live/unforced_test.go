//go:build live

package live

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// The task names the tool but no command, and nothing stands between the sidecar and the server.
func TestASmallModelRunsACommandOfItsOwnChoice(t *testing.T) {
	server := startServer(t, "SmolLM2-1.7B-Instruct", "--chat-template-file", "chatml.jinja", "--ctx-size", "8192", "--predict", "150")
	root := testrig.Dir(t, map[string]string{"work/notes.txt": "", "home/config.toml": `
model = "smol"
model_providers.llama = { base_url = "http://` + server + `/v1", wire_api = "chat", stream_idle_timeout_ms = 1_500_000 }
`})
	run := exec.CommandContext(t.Context(), testrig.Binary(t), "run", "--sandbox", "read-only", "--approval-policy", "never", "--max-steps", "1",
		"Call the exec_command tool with a cmd that prints the kernel's version.")
	home := filepath.Join(root, "home")
	run.Dir, run.Env = filepath.Join(root, "work"), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "AGENT_SIDECAR_HOME=" + home}
	output, _ := run.CombinedOutput() // the budget ends it after the command
	t.Logf("%s", output)
	release, err := exec.CommandContext(t.Context(), "uname", "-r").Output()
	require.NoError(t, err)
	assert.Regexp(t, `(?s)\[local\] \$ .*`+regexp.QuoteMeta(strings.TrimSpace(string(release)))+`.*✓ exit 0`, string(output))
}
