package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// Unconfined commands see the same process ids as the test, and no sandbox cleans up after them.
const unconfinedConfig = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"

// withStdioExecutor has the environment "box", whose executor is a child of the sidecar.
func withStdioExecutor(t *testing.T, plan stage.Plan, moreKeys ...string) *editortest.Editor {
	plan.Config += unconfinedConfig
	plan.Home = stage.Files{"environments.toml": fmt.Sprintf(
		"[[environments]]\nid = 'box'\nprogram = %q\nargs = ['exec-server']\nworkdir = '{{dir:local}}'\n%s",
		testrig.Binary(t), strings.Join(moreKeys, "\n"))}
	return editortest.Start(t, plan)
}

// leaveRunaways has a turn start descendants that are hard to find: one of a
// command that has ended, and two of one that still runs. It returns their ids.
func leaveRunaways(t *testing.T, ed *editortest.Editor, id string) (pids []int) {
	const runaway = `(env -i /usr/bin/setsid /bin/sh -c 'trap "" HUP; echo $$; exec sleep 1000 >/dev/null 2>&1' &) | head -n 1 >>pids; `
	ed.Model.Play(editortest.Exec(id, runaway), editortest.Exec(id, runaway+"echo $$ >>pids; echo ready; exec sleep 1000"))
	ed.Prompt("go")
	ed.Await(editortest.Output("ready"))
	file := "pids"
	if id == "devbox" {
		file = "devbox:pids"
	}
	for word := range strings.FieldsSeq(ed.Read(file)) {
		pid, err := strconv.Atoi(word)
		require.NoError(t, err)
		require.True(t, testrig.Alive(pid))
		pids = append(pids, pid)
	}
	require.Len(t, pids, 3)
	return pids
}

func TestNoOrphanIsLeft(t *testing.T) {
	t.Parallel()
	for ending, end := range map[string]func(*editortest.Editor){
		"interrupt": func(ed *editortest.Editor) { ed.Interrupt() },
		"exit":      (*editortest.Editor).Quit,
		"SIGKILL":   (*editortest.Editor).Kill,
	} {
		for _, id := range []string{"local", "box"} {
			t.Run(ending+"/"+id, func(t *testing.T) {
				t.Parallel()
				ed := withStdioExecutor(t, stage.Plan{})
				pids := leaveRunaways(t, ed, id)
				end(ed)
				testrig.AwaitDeath(t, pids...)
			})
		}
	}
}

func TestKilledExecutorLeavesNoOrphanAndAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	ed := withStdioExecutor(t, stage.Plan{})
	pids := leaveRunaways(t, ed, "box")
	ed.Model.Play(editortest.Exec("box", "echo anew"), scripted.Say("done"))
	executor := parentOf(t, parentOf(t, pids[2]))
	require.Contains(t, testrig.ReadFile(t, fmt.Sprintf("/proc/%d/cmdline", executor)), "exec-server")
	require.NoError(t, syscall.Kill(executor, syscall.SIGKILL))

	testrig.AwaitDeath(t, pids...)
	require.Equal(t, thread.Completed, ed.End().Status)
	results := ed.LastRequest().Results()
	assert.Contains(t, results[1], "the outcome is unknown")
	assert.Contains(t, results[2], "anew")
	assert.Len(t, strings.Fields(ed.Read("pids")), 3, "nothing ran again")
}

func parentOf(t *testing.T, pid int) (parent int) {
	_, rest, _ := strings.Cut(testrig.ReadFile(t, fmt.Sprintf("/proc/%d/status", pid)), "PPid:")
	_, err := fmt.Sscan(rest, &parent)
	require.NoError(t, err)
	require.Greater(t, parent, 1)
	return parent
}

func TestExitEndsWorkOnAListeningExecutor(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unconfinedConfig, Remotes: []stage.Remote{{ID: "devbox"}}})
	pids := leaveRunaways(t, ed, "devbox")
	ed.Quit()
	testrig.AwaitDeath(t, pids...)
}

func TestStoppedExecutorComesBackByItself(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: unconfinedConfig, Remotes: []stage.Remote{{ID: "devbox"}}})
	ed.Thread()
	ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
	require.NoError(t, ed.StopRemote("devbox", syscall.SIGKILL))
	ed.Await(editortest.EnvironmentIs("devbox", thread.Reconnecting))
	require.NoError(t, ed.StartRemote(testrig.Context(t), "devbox"))
	ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
	ed.Turn("go", editortest.Exec("devbox", "echo on $HARNESS_MACHINE"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "on devbox")
}

func TestModelKeyReachesNoCommand(t *testing.T) {
	t.Parallel()
	ed := withStdioExecutor(t, stage.Plan{
		Env: []string{"MODEL_PASS=dummy-secret", "PROJECT_KEY=dummy-plain"},
		Config: "model_providers.other = {base_url = 'http://127.0.0.1:1', env_key = 'MODEL_PASS'}\n" +
			"shell_environment_policy.ignore_default_excludes = true\n",
	})
	for _, id := range []string{"local", "box"} {
		// In capitals, or masking would hide a key that did get through.
		ed.Turn("go", editortest.Exec(id, `{ env; tr '\0' '\n' </proc/$PPID/environ; } | grep dummy- | tr a-z A-Z`), scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().LastResult(), "DUMMY-PLAIN")
		assert.NotContains(t, ed.LastRequest().LastResult(), "DUMMY-SECRET")
	}
}

// Scenario pty/path.
func TestLaunchersPathWinsOverTheProfile(t *testing.T) {
	t.Parallel()
	home := testrig.Dir(t, map[string]string{".profile": "PATH=/usr/bin:/bin", ".bash_profile": "PATH=/usr/bin:/bin", ".bashrc": "PATH=/usr/bin:/bin"})
	ed := withStdioExecutor(t, stage.Plan{
		Files: stage.Files{"tools/ls": "#!/bin/sh\necho project tool"},
		Env:   []string{"HOME=" + home, "PATH=./tools:" + os.Getenv("PATH")},
	}, "env.PATH = './tools:/usr/bin:/bin'") // a launcher inherits no folder of the workspace
	for _, id := range []string{"local", "box"} {
		ed.Turn("go", editortest.Exec(id, "ls"), scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().LastResult(), "project tool")
	}
}
