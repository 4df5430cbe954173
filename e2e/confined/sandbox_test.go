//go:build sandbox

package confined

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestADenialOffersOneRetryAndNamesThePath(t *testing.T) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		asked, result := play(ed, editortest.Exec(id, "touch ../out"), thread.Decline)
		require.Len(t, asked, 1)
		assert.Equal(t, "Run this command on "+id+" outside the sandbox?", asked[0].Title)
		assert.Contains(t, asked[0].Reason, "'../out': Read-only file system")
		assert.Regexp(t, `(?s)Read-only file system.*The user declined this`, result)
		assert.NoFileExists(t, ed.Path(id+":../out"))

		asked, _ = play(ed, editortest.Exec(id, "echo Read-only file system; exit 1"), thread.Accept)
		assert.Len(t, asked, 1, "the second failure is not the sandbox's")
	})
}

func TestAGrantInsideTheSandboxDoesNotHoldOutside(t *testing.T) {
	ed := start(t, stage.Plan{Config: "approval_policy = 'untrusted'"})
	for _, decision := range []thread.Decision{thread.AcceptForThread, thread.AcceptAlways} {
		script := "touch " + string(decision)
		for i, step := range []struct {
			call scripted.Reply
			asks int
		}{{editortest.Exec("", script), 1}, {editortest.Exec("", script), 0}, {escalated("", script), 1}, {escalated("", script), 0}} {
			asked, _ := play(ed, step.call, decision)
			assert.Len(t, asked, step.asks, "%s, step %d", decision, i)
		}
	}
}

func TestACommandCannotGrantItselfAnything(t *testing.T) {
	onBoth(t, stage.Plan{Config: "approval_policy = 'never'"}, func(t *testing.T, ed *editortest.Editor, id string) {
		ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: id, WorkspaceRoots: []machine.Path{machine.Path(ed.Root)}}}})
		_, result := play(ed, editortest.Exec(id, "touch "+ed.Root+"/free && echo wrote"), thread.Decline)
		require.Contains(t, result, "wrote")

		rules := filepath.Join(ed.Home, "rules", "mine.rules")
		if id != "local" {
			rules = filepath.Join(ed.Root, "user", id, ".config", "agent-sidecar", "rules", "mine.rules")
		}
		play(ed, editortest.Exec(id, "mkdir -p "+filepath.Dir(rules)+"; touch "+rules), thread.Decline)
		play(ed, editortest.Patch(id, "*** Add File: "+rules+"\n+# mine\n"), thread.Decline)
		assert.NoFileExists(t, rules)

		hello := `echo '{"id":1,"method":"initialize","params":{"clientName":"test"}}' | ` + testrig.Binary(t) + " stdio-to-uds " + ed.Socket("devbox")
		_, result = play(ed, editortest.Exec(id, hello), thread.Decline)
		assert.Regexp(t, "connect: permission denied|no executor is listening", result, "an executor hides its own socket")
		ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
	})
}

func TestDenyReadHoldsForCommandsAndFileTools(t *testing.T) {
	plan := stage.Plan{Config: "deny_read = ['**/.env']", Files: stage.Files{"app/.env": "hunter2\n"}}
	onBoth(t, plan, func(t *testing.T, ed *editortest.Editor, id string) {
		require.NoError(t, os.Symlink("app/.env", ed.Path(id+":link")))
		_, result := play(ed, editortest.Exec(id, "cat link"), thread.Decline)
		assert.Contains(t, result, "Permission denied")
		_, result = play(ed, scripted.Use("read_file", map[string]any{"path": "link", "environment_id": id}), thread.Accept)
		assert.Contains(t, result, "deny_read")
		_, result = play(ed, editortest.Patch(id, "*** Delete File: app/.env\n"), thread.Accept)
		assert.Contains(t, result, "deny_read")
		assert.NotContains(t, ed.LastRequest().Text(), "hunter2")
	})
}

func TestAWorkspaceBehindALinkNeedsNoApproval(t *testing.T) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		link := filepath.Join(ed.Root, "link")
		require.NoError(t, os.Symlink(ed.Dir(id), link))
		ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: id, Cwd: machine.Path(link)}}})
		for name, call := range map[string]scripted.Reply{"a": editortest.Patch(id, "*** Add File: a\n+a\n"), "b": editortest.Exec(id, "touch b")} {
			asked, result := play(ed, call, thread.Decline)
			assert.Empty(t, asked)
			assert.FileExists(t, ed.Path(id+":"+name), result)
		}
	})
}

func TestEachMachineHasItsOwnProfile(t *testing.T) {
	ed := start(t, stage.Plan{Config: "approval_policy = 'never'", Remotes: []stage.Remote{{ID: "prod"}}})
	file := filepath.Join(ed.Home, "environments.toml")
	testrig.WriteFile(t, file, testrig.ReadFile(t, file)+"sandbox_mode = 'read-only'\nrules = 'prefix_rule([\"id\"], \"forbidden\")'\n")

	state := ed.StartThread(thread.Update{SandboxMode: new(sandbox.FullAccess)})
	assert.False(t, state.FullAccess)
	for id, own := range map[string]bool{"local": false, "prod": true} {
		_, result := play(ed, editortest.Exec(id, "touch a"), thread.Decline)
		assert.Equal(t, own, strings.Contains(result, "Read-only file system"), result)
		_, result = play(ed, editortest.Exec(id, "id"), thread.Decline)
		assert.Equal(t, own, strings.Contains(result, "forbidden rule for `id` (rules of prod:1)"), result)
	}

	editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
		ThreadID: ed.ThreadID, EnvironmentID: "prod",
		Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.WorkspaceWrite, SandboxBackend: sandbox.Landlock},
	})
	_, result := play(ed, editortest.Exec("prod", "touch a ../a"), thread.Decline)
	assert.Contains(t, result, "'../a': Permission denied")
	assert.FileExists(t, ed.Path("prod:a"))
}

// sandbox/userns
func TestBrokenBubblewrapIsExplainedOnce(t *testing.T) {
	tools := testrig.Dir(t, nil)
	stub := "#!/bin/sh\necho 'bwrap: No permissions to create a new namespace: Operation not permitted' >&2; exit 1\n"
	require.NoError(t, os.WriteFile(tools+"/bwrap", []byte(stub), 0o755))
	onBoth(t, stage.Plan{Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}}, func(t *testing.T, ed *editortest.Editor, id string) {
		for _, name := range []string{"a", "b", "c"} {
			asked, _ := play(ed, editortest.Exec(id, "touch "+name+" ../"+name+"; true"), thread.Decline)
			assert.Empty(t, asked)
			assert.FileExists(t, ed.Path(id+":"+name))
			assert.NoFileExists(t, ed.Path(id+":../"+name))
		}
		warnings := editortest.Events[thread.Warning](ed)
		require.Len(t, warnings, 1)
		assert.Regexp(t, "Landlock.*Operation not permitted", warnings[0].Message)
	})
}

func TestWithoutASandboxNothingRunsUnasked(t *testing.T) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		absent := &[]thread.Selection{{EnvironmentID: id, Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxBackend: sandbox.Seatbelt}}}
		ed.StartThread(thread.Update{Environments: absent})
		asked, _ := play(ed, editortest.Exec(id, "ls"), thread.Accept)
		require.Len(t, asked, 1)
		assert.Contains(t, asked[0].Reason, "has no sandbox")
		assert.Len(t, editortest.Events[thread.Warning](ed), 1)

		for _, settings := range []thread.Update{{ApprovalPolicy: new(thread.Never)}, {Mode: new(thread.PlanMode)}} {
			settings.Environments = absent
			ed.StartThread(settings)
			_, result := play(ed, editortest.Exec(id, "touch a"), thread.Accept)
			assert.Regexp(t, "^Refused: .*has no sandbox", result)
			assert.NoFileExists(t, ed.Path(id+":a"))
		}
	})
}

// sandbox/worktree
func TestCommittingInALinkedWorktreeTakesOneApproval(t *testing.T) {
	ed := start(t, stage.Plan{})
	const git = "git -c user.name=Test -c user.email=test@localhost "
	setUp := exec.Command("sh", "-c", "git init -q main && cd main && "+git+"commit -q --allow-empty -m first && git worktree add -q -b work "+ed.Dir("local"))
	setUp.Dir = ed.Root
	output, err := setUp.CombinedOutput()
	require.NoError(t, err, "%s", output)

	asked, result := play(ed, editortest.Exec("", "touch a && git add a && "+git+"commit -m second"), thread.Accept)
	assert.Len(t, asked, 1)
	assert.Contains(t, result, "1 file changed")

	config := filepath.Join(ed.Home, "config.toml")
	testrig.WriteFile(t, config, testrig.ReadFile(t, config)+"sandbox_workspace_write.writable_roots = ['"+ed.Root+"/main/.git']\n")
	asked, result = play(ed, editortest.Exec("", "touch b && git add b && "+git+"commit -m third"), thread.Decline)
	assert.Empty(t, asked, "an explicit grant is honoured")
	assert.Contains(t, result, "1 file changed")
}

// sandbox/cache
func TestBuildToolsWorkWithAFreshHome(t *testing.T) {
	files := stage.Files{"go.mod": "module tiny\n", "tiny.go": "package tiny\n"}
	ed := start(t, stage.Plan{Files: files, Env: []string{"GOCACHE=", "GOMODCACHE=", "GOPATH=", "GOFLAGS=", "GOTOOLCHAIN=local"}})
	asked, result := play(ed, editortest.Exec("", "go vet ./..."), thread.Decline)
	assert.Empty(t, asked)
	assert.Contains(t, result, "exited with code 0")
	entries, err := os.ReadDir(ed.Dir("local"))
	require.NoError(t, err)
	assert.Len(t, entries, len(files))
}

func TestTypingIsGatedWhereTheTerminalCanDoMore(t *testing.T) {
	onBoth(t, stage.Plan{}, func(t *testing.T, ed *editortest.Editor, id string) {
		for _, permissions := range []string{"use_default", "require_escalated"} {
			play(ed, scripted.Use("exec_command", map[string]any{
				"cmd": "sh", "tty": true, "environment_id": id, "yield_time_ms": 250, "sandbox_permissions": permissions,
			}), thread.Accept)
		}
		const confined, free = 1, 2
		typeInto := func(terminal int, text string, decision thread.Decision) (int, string) {
			asked, result := play(ed, scripted.Use("write_stdin", map[string]any{"session_id": terminal, "chars": text}), decision)
			return len(asked), result
		}
		for i, step := range []struct {
			terminal int
			text     string
			answer   thread.Decision
			asks     int
		}{
			{confined, "touch inside\n", thread.Decline, 0},
			{confined, "rm -f inside\r", thread.Decline, 1},
			{free, "touch ../declined\n", thread.Decline, 1},
			{free, "\x03", thread.Decline, 0},
			{free, "true\n", thread.AcceptForThread, 1},
			{free, "touch ../accepted\n", thread.Decline, 0},
		} {
			asks, _ := typeInto(step.terminal, step.text, step.answer)
			assert.Equal(t, step.asks, asks, "step %d", i)
		}
		testrig.Eventually(t, "the typed commands", func() bool {
			_, inside := os.Stat(ed.Path(id + ":inside"))
			_, outside := os.Stat(ed.Path(id + ":../accepted"))
			return inside == nil && outside == nil
		})
		assert.NoFileExists(t, ed.Path(id+":../declined"))

		editortest.Call(ed, wire.ThreadUpdate, wire.ThreadUpdateParams{ThreadID: ed.ThreadID, Settings: thread.Update{Mode: new(thread.PlanMode)}})
		for _, terminal := range []int{confined, free} {
			_, result := typeInto(terminal, "touch planned\n", thread.Accept)
			assert.Contains(t, result, "nothing can be changed in plan mode")
		}
	})
}
