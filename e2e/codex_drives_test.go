//go:build interop

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

func TestInteropCodexDrivesOurExecutor(t *testing.T) {
	for _, mode := range []string{"workspace-write", "danger-full-access"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			work := testrig.Dir(t, map[string]string{"old.txt": "before\n", "gone.txt": "gone\n", ".git/HEAD": ""})
			patch := "*** Begin Patch\n*** Add File: new dir/new.txt\n+new\n*** Update File: old.txt\n@@\n-before\n+after\n" +
				"*** Delete File: gone.txt\n*** End Patch\n"
			model, err := scripted.Start(
				scripted.Use("exec_command", map[string]any{"cmd": "echo on $EXECUTOR_MARK; echo x >.git/planted; exit 3", "login": false}),
				scripted.Use("exec_command", map[string]any{"cmd": "read -r name; echo hello $name", "login": false, "tty": true, "yield_time_ms": 250}),
				scripted.Reply{Compute: func(request scripted.Request) scripted.Reply {
					id, _ := strconv.Atoi(regexp.MustCompile(`session ID (\d+)|$`).FindStringSubmatch(request.LastResult())[1])
					return scripted.Use("write_stdin", map[string]any{"session_id": id, "chars": "Codex\n", "yield_time_ms": 30000})
				}},
				scripted.Reply{Calls: []scripted.Call{{Name: "apply_patch", Arguments: patch, Freeform: true}}},
				scripted.Say("done"),
			)
			require.NoError(t, err)
			defer model.Close()

			runCodex(t, model, work, mode)

			require.NoError(t, model.Err())
			requests := model.Requests()
			results := requests[len(requests)-1].Results()
			require.Len(t, results, 4)
			assert.Contains(t, results[0], "on our executor")
			assert.Contains(t, results[0], "exited with code 3")
			assert.Contains(t, results[2], "hello Codex")
			assert.Equal(t, "new\n", testrig.ReadFile(t, work+"/new dir/new.txt"), results[3])
			assert.Equal(t, "after\n", testrig.ReadFile(t, work+"/old.txt"))
			assert.NoFileExists(t, work+"/gone.txt")
			_, err = os.Stat(work + "/.git/planted")
			assert.Equal(t, mode == "danger-full-access", err == nil, "only Codex's sandbox setting decides whether .git can be written")
		})
	}
}

// runCodex has Codex take one turn, with our executor as its only environment.
func runCodex(t *testing.T, model *scripted.Server, work, sandboxMode string, env ...string) {
	home := testrig.CodexHome(t)
	testrig.WriteFile(t, filepath.Join(home, "config.toml"), fmt.Sprintf(`
		model = "gpt-5.5" # one that Codex offers apply_patch to
		model_provider = "scripted"
		approval_policy = "never"
		check_for_update_on_startup = false
		analytics.enabled = false
		features.plugins = false
		model_providers.scripted = {name = "scripted", base_url = %q, wire_api = "responses", request_max_retries = 0, stream_max_retries = 0}
	`, model.URL))
	testrig.WriteFile(t, filepath.Join(home, "environments.toml"), fmt.Sprintf(`
		default = "ours"
		include_local = false
		environments = [{id = "ours", program = %q, args = ["exec-server"], env = {EXECUTOR_MARK = "our executor", AGENT_SIDECAR_HOME = %q}}]
	`, testrig.Binary(t), testrig.Dir(t, nil)))

	codex := exec.CommandContext(testrig.Context(t), testrig.Codex(t), "exec", "--skip-git-repo-check", "--sandbox", sandboxMode, "go")
	codex.Dir, codex.Env = work, append(append(os.Environ(), "CODEX_HOME="+home), env...)
	output, err := codex.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
