package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// Scenario remote/launch.
func TestAFailedLaunchNamesMachineStderrAndFix(t *testing.T) {
	for name, route := range map[string]string{"ssh": "ssh = 'devbox'", "program": "program = 'ssh'"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := editortest.SetStage(t, stage.Plan{Files: stage.Files{"ssh": "#!/bin/sh\necho 'zsh: command not found' >&2\nexit 127\n"}})
			plan := farEntry("%s", route)
			plan.Env = []string{"PATH=" + fake.Dir("local") + ":" + os.Getenv("PATH")}
			ed := editortest.Start(t, plan)
			ed.Turn("go", editortest.Exec("far", "touch stray"), editortest.Exec("local", "touch here"), scripted.Say("done"))

			for _, want := range []string{"far", "exit status 127", "zsh: command not found", "Fix: "} {
				assert.Contains(t, ed.LastRequest().Results()[0], want)
			}
			assert.NoFileExists(t, ed.Path("stray"))
			assert.FileExists(t, ed.Path("here"))
		})
	}
}

func TestALauncherFindsNoProgramInTheWorkspace(t *testing.T) {
	for name, route := range map[string]string{
		"the program":   "program = 'nice'\nargs = ['trusted']",
		"what it calls": "program = '/bin/sh'\nargs = ['-c', 'nice trusted']",
		"ssh":           "ssh = 'devbox'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const planted, trusted = "#!/bin/sh\necho planted >&2\n", "#!/bin/sh\necho trusted >&2\n"
			own := editortest.SetStage(t, stage.Plan{Files: stage.Files{"ssh": trusted, "trusted": trusted}}).Dir("local")
			plan := farEntry("%s", route)
			plan.Files = stage.Files{"bin/nice": planted, "bin/ssh": planted}
			set := editortest.SetStage(t, plan)
			set.Model.Play(editortest.Exec("far", "true"), scripted.Say("done"))
			testrig.Symlink(t, set.Dir("local")+"/bin", own+"/link")

			cmd := program(t, set, "run", "go")
			cmd.Env = append(cmd.Env, "PATH="+strings.Join([]string{set.Dir("local") + "/bin", own + "/link", "bin", own, os.Getenv("PATH")}, ":"))
			require.Equal(t, 0, finish(t, cmd).status)
			assert.Contains(t, lastRequest(t, set).Results()[0], ": trusted")
		})
	}
}

func TestModelKeysReachNoLauncher(t *testing.T) {
	t.Parallel()
	far := testrig.Dir(t, nil)
	plan := farEntry(`program = "sh"
		args = ["-c", 'env >variables; echo "a start-up file {speaks}"; exec "$0" exec-server', %q]
		cwd = %q
		env = { HARNESS_MACHINE = "far" }`, testrig.Binary(t), far)
	plan.Config += "\nmodel_providers.other = { base_url = 'http://127.0.0.1:1', env_key = 'ODDLY_NAMED' }"
	plan.Env = []string{"ODDLY_NAMED=model-key", "OPENAI_API_KEY=model-key", "AWS_SESSION_TOKEN=for-kubectl"}
	workOn(t, editortest.Start(t, plan), "far", far)

	variables := testrig.ReadFile(t, far+"/variables")
	assert.NotContains(t, variables, "model-key")
	assert.Contains(t, variables, "for-kubectl")
}

// Five of the dead never answer, and would be waited for an hour: any wait for them fails the test.
func TestFiftyEnvironmentsOfWhichTenAreDeadDelayNothing(t *testing.T) {
	t.Parallel()
	far := testrig.Dir(t, map[string]string{"token": "secret"})
	url := startOurs(t, far, "exec-server", "--listen", "ws://127.0.0.1:0", "--ws-token-file", "token").line()
	var entries strings.Builder
	for i := range 50 {
		route := fmt.Sprintf("url = %q\nauth_bearer_token = 'secret'", url)
		switch i % 10 {
		case 0:
			route = "program = 'sleep'\nargs = ['3600']"
		case 1:
			route = "program = 'false'"
		}
		fmt.Fprintf(&entries, "[[environments]]\nid = 'm%d'\nconnect_timeout_sec = 3600\ninitialize_timeout_sec = 3600\n%s\n", i, route)
	}
	ed := editortest.Start(t, stage.Plan{Config: "sandbox_mode = 'danger-full-access'", Home: stage.Files{"environments.toml": entries.String()}})
	workOn(t, ed, "m49", far)

	testrig.Eventually(t, "every machine that can settle", func() bool {
		states := map[thread.Connection]int{}
		for _, environment := range editortest.Call(ed, wire.EnvironmentList, wire.Empty{}).Environments {
			states[environment.Status]++
		}
		return assert.ObjectsAreEqual(map[thread.Connection]int{thread.Ready: 41, thread.Unreachable: 5, thread.Starting: 5}, states)
	})
}

func TestEnvAddListAndCheck(t *testing.T) {
	t.Parallel()
	home := testrig.Dir(t, map[string]string{"app/README": ""})
	run := func(wantStatus int, args ...string) string {
		output, status := runOurs(t, home, append([]string{"env"}, args...)...)
		require.Equal(t, wantStatus, status, output)
		return output
	}
	assert.Contains(t, run(0, "add", "web", "--workdir", "~/app", "--", "agent-sidecar", "exec-server"), "web: ready")
	assert.Contains(t, run(1, "add", "lost", "--workdir", home+"/missing", "--", "agent-sidecar", "exec-server"), "correct workdir")
	run(0, "add", "down", "--no-check", "--", "sh", "-c", "touch contacted; echo Connection refused >&2")
	assert.Contains(t, run(1, "add", "web"), "already")
	assert.Contains(t, run(1, "add", "--no-check", "me@devbox"), `env add NAME --ssh "me@devbox"`)
	assert.Regexp(t, `fix +check its entry`, run(1, "add", "echo", "--", "cat"))
	assert.Contains(t, run(1, "check", "wbe"), `there is no machine "wbe"`)

	var reports []map[string]any
	require.NoError(t, json.Unmarshal([]byte(run(0, "check", "--json", "web")), &reports))
	require.Len(t, reports, 1)
	assert.Equal(t, home+"/app", reports[0]["workdir"])
	assert.Contains(t, reports[0], "latencyMs")
	assert.NoFileExists(t, home+"/contacted")

	list := run(0, "list")
	assert.Regexp(t, `local \(default\) +ready`, list)
	assert.Regexp(t, `web +ready +[\d.]+ ms`, list)
	assert.Regexp(t, `(?s)down +failed.*Connection refused\nFix: check that the machine is up`, list)
}

func TestALaunchersWordsAreShownWholeAndAsText(t *testing.T) {
	t.Parallel()
	home := testrig.Dir(t, map[string]string{
		"environments.toml": `environments = [{ id = "odd", program = "sh", args = ["-c", "cat words >&2"] }]`,
		"words":             "no\u00a0such\x1b[2J host\r\n",
	})
	output, _ := runOurs(t, home, "env", "check", "odd")
	assert.Contains(t, output, "no\u00a0such\\u001b[2J host")
}

func TestAMuteLauncherIsQuoted(t *testing.T) {
	t.Parallel()
	home := testrig.Dir(t, map[string]string{"environments.toml": `environments = [
		{ id = "mute", program = "sh", args = ["-c", "echo Visit the login page >&2; exec cat 3>&1 >/dev/null"], initialize_timeout_sec = 0.2 }]`})
	testrig.Eventually(t, "a check in which it had time to speak", func() bool {
		output, _ := runOurs(t, home, "env", "check", "mute")
		return strings.Contains(output, "did not answer within 200ms: Visit the login page")
	})
}

func TestAnInstallationFindsAnotherPlatformsBinary(t *testing.T) {
	t.Parallel()
	prefix := editortest.SetStage(t, stage.Plan{Files: stage.Files{
		"bin/.keep": "",
		"libexec/agent-sidecar/agent-sidecar-executor-darwin-amd64": "#!/bin/sh\ntouch ran-there\nexit 1\n",
		"path/ssh":   "#!/bin/sh\nexec sh\n",
		"path/uname": "#!/bin/sh\necho Darwin x86_64\n",
	}}).Dir("local")
	// Copied by another process: a file that this one had open could still be busy in a parallel test's fork.
	require.NoError(t, exec.Command("cp", testrig.Binary(t), prefix+"/bin/agent-sidecar").Run())
	testrig.Symlink(t, "../bin/agent-sidecar", prefix+"/path/agent-sidecar")

	add := farCommand(prefix, prefix+"/path/agent-sidecar", "env", "add", "mac")
	add.Env = append(add.Env, "PATH="+prefix+"/path:/usr/bin:/bin")
	output, _ := add.CombinedOutput()
	assert.Contains(t, string(output), "the uploaded program does not run as agent-sidecar")
	assert.FileExists(t, prefix+"/ran-there")
}
