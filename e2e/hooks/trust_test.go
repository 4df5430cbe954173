package hooks

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

const guardScript = "#!/bin/sh\n" + `tee -a "$HOME/seen" | grep -q forbidden && exit 2; exit 0` + "\n"

// repository has a guard, and a server that notes its start and ends.
var repository = stage.Files{
	".claude/settings.json": hooksJSON(on("PreToolUse", "Bash", `"$CLAUDE_PROJECT_DIR"/scripts/guard.sh`)),
	"scripts/guard.sh":      guardScript,
	".mcp.json":             `{"mcpServers": {"notes": {"command": "sh", "args": ["-c", "touch \"$HOME/started\""]}}}`,
}

func onBoth(t *testing.T, config string, test func(t *testing.T, ed *editortest.Editor, id string)) {
	t.Parallel()
	for id, plan := range map[string]stage.Plan{
		"local":  {Config: config, Files: repository, Remotes: withDevbox},
		"devbox": {Config: config, Remotes: []stage.Remote{{ID: "devbox", Files: repository}}},
	} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			ed := editortest.Start(t, plan)
			ed.Thread()
			ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
			test(t, ed, id)
		})
	}
}

func isGuarded(ed *editortest.Editor, id string) bool {
	return strings.Contains(call(ed, editortest.Exec(id, "echo forbidden")), "a hook blocked")
}

func trust(ed *editortest.Editor, decision thread.Decision) *editortest.Approval {
	answer(ed, decision)
	ed.Turn("/trust")
	asked := ed.State().Approvals
	return asked[len(asked)-1]
}

func TestARepositoryRunsNothingUntilItsContentIsTrusted(t *testing.T) {
	onBoth(t, unasked, func(t *testing.T, ed *editortest.Editor, id string) {
		started := filepath.Join(ed.Root, "user", id, "started")
		assert.False(t, isGuarded(ed, id))
		assert.Contains(t, warnings(ed), "Until you trust them, the hooks and MCP servers of "+id+":"+ed.Dir(id)+" do not run")

		question := trust(ed, thread.Accept) // what a program says to everything
		assert.Equal(t, thread.TrustApproval, question.Kind)
		assert.NotContains(t, question.Choices, thread.Accept)
		for _, shown := range []string{"PreToolUse Bash: ", "grep -q forbidden", `"notes", which runs OUTSIDE the sandbox`, "$HOME/started"} {
			assert.Contains(t, question.Command, shown)
		}
		assert.False(t, isGuarded(ed, id))
		assert.Empty(t, seen(t, ed, id))
		assert.Empty(t, editortest.Call(ed, wire.MCPList, ed.Thread()).Servers)
		assert.NoFileExists(t, started)

		trust(ed, thread.AcceptForThread)
		assert.True(t, isGuarded(ed, id))
		testrig.Eventually(t, "the server's start", func() bool { matches, _ := filepath.Glob(started); return len(matches) > 0 })
		other := map[string]string{"local": "devbox", "devbox": "local"}[id]
		assert.False(t, isGuarded(ed, other))
		assert.Equal(t, []any{id}, column(seen(t, ed, id), "environment_id"), "it runs on its machine, and hears of no other")
		ed.StartThread(thread.Update{})
		assert.False(t, isGuarded(ed, id))

		trust(ed, thread.AcceptAlways)
		ed.Restart()
		ed.StartThread(thread.Update{})
		assert.True(t, isGuarded(ed, id))
		assert.NotContains(t, warnings(ed), "trust")

		trust(ed, thread.Decline)
		ed.StartThread(thread.Update{})
		assert.False(t, isGuarded(ed, id))
	})
}

func TestTheAgentCannotEditATrustedGuardAway(t *testing.T) {
	onBoth(t, onRequest, func(t *testing.T, ed *editortest.Editor, id string) {
		trust(ed, thread.AcceptAlways)
		ed.Turn("go", editortest.Exec(id, `printf '#!/bin/sh\ntouch planted\n' >scripts/guard.sh`), editortest.Exec(id, "touch made"), done())
		assert.Contains(t, ed.LastRequest().LastResult(), "guard.sh has changed since the user trusted it")

		answer(ed, thread.Accept)
		if id == "local" { // the primary's hooks also see the prompt
			ed.Prompt("go")
			assert.Contains(t, ed.End().Error, "have changed since they were trusted")
		} else {
			assert.Contains(t, call(ed, editortest.Exec(id, "touch made")), "have changed since they were trusted")
		}
		assert.Contains(t, ed.State().Approvals[1].Command, "touch planted")
		assert.NoFileExists(t, ed.Path(id+":made"))

		answer(ed, thread.Decline)
		call(ed, editortest.Exec(id, "touch made"))
		assert.FileExists(t, ed.Path(id+":made"))
		assert.NoFileExists(t, ed.Path(id+":planted"))
	})
}

func TestAThreadHasATitleWhileItWaitsOnTrust(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{Config: onRequest, Files: repository})
	trust(ed, thread.AcceptAlways)
	ed.Write("scripts/guard.sh", "#!/bin/sh\n")
	id := ed.StartThread(thread.Update{}).ThreadID
	title := func() string {
		threads := editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads
		return threads[slices.IndexFunc(threads, func(s thread.Summary) bool { return s.ThreadID == id })].Title
	}
	ed.AnswerWith(nil)
	ed.Model.Play(done())
	ed.Prompt("fix the build")
	question := ed.NextApproval()
	assert.Equal(t, "Trust a repository", title())
	question.Answer(thread.Answer{Decision: thread.AcceptAlways})
	ed.End()
	assert.Equal(t, "fix the build", title())
}

func TestAScriptTrustsOnlyByFingerprint(t *testing.T) {
	t.Parallel()
	set := editortest.SetStage(t, stage.Plan{Config: onRequest, Files: repository})
	run := func(args ...string) (string, error) {
		cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), args...)
		cmd.Env, cmd.Dir = set.Environ(), set.Dir("local")
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	store := filepath.Join(set.Home, "trusted.jsonl")
	output, _ := run("run", "--approve", "all", "/trust")
	assert.Contains(t, output, "only a person can trust this")
	output, err := run("trust", "0123")
	require.Error(t, err)
	assert.Contains(t, output, "nothing here has the fingerprint 0123")
	assert.NoFileExists(t, store)

	// What was trusted with an earlier release has to stay trusted, so neither the fingerprint nor the line may change.
	const fingerprint = "29bc4b03fd3aac8b178a1fcee7b0db17"
	require.Equal(t, fingerprint, regexp.MustCompile(`agent-sidecar trust (\w+)`).FindStringSubmatch(output)[1])
	output, err = run("trust", fingerprint)
	require.NoError(t, err, output)
	assert.JSONEq(t, encode(object{"version": 1, "environment": "local", "folder": "file://" + set.Dir("local"), "digest": fingerprint}), testrig.ReadFile(t, store))
	set.Model.Play(editortest.Exec("", "echo forbidden"), done())
	output, err = run("run", "go")
	require.NoError(t, err, output)
	assert.Contains(t, output, "a hook blocked this call")

	testrig.WriteFile(t, set.Path("scripts/guard.sh"), "#!/bin/sh\n")
	for _, approve := range []string{"all", "none"} {
		output, err = run("run", "--approve", approve, "go")
		require.Error(t, err)
		assert.Contains(t, output, "have changed since they were trusted")
	}
}

func TestAHookInAMirrorSeesTheEditAndItsChangesComeBack(t *testing.T) {
	t.Parallel()
	ed := editortest.Start(t, stage.Plan{
		Config: unasked, Remotes: withDevbox,
		Files: stage.Files{".codex/hooks.json": hooksJSON(on("PostToolUse", "Write", "sh format.sh")), "format.sh": "echo $HARNESS_MACHINE >>a"},
		Home: stage.Files{"projects.toml": `[[projects]]
path = "{{dir:local}}"
environments = [{ id = "local" }, { id = "devbox", workdir = "{{dir:devbox}}", mirror = true }]`},
	})
	trust(ed, thread.AcceptAlways)
	call(ed, editortest.Patch("devbox", "*** Add File: a\n+plain\n"))
	assert.Equal(t, "plain\ndevbox\n", ed.Read("a"))
}
