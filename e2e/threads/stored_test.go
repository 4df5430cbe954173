package threads

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func list(ed *editortest.Editor) (titles []string) {
	for _, summary := range editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads {
		titles = append(titles, summary.Title)
	}
	return titles
}

func TestAResumedThreadIsAsItWasLeft(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}})
	first := ed.Turn("first", thinking("hm", editortest.Exec("devbox", "echo out")), done())
	update(ed, thread.Update{Mode: new(thread.PlanMode)})
	second := ed.Turn("second", scripted.Say("## Plan"))
	update(ed, thread.Update{ApprovalPolicy: new(thread.Untrusted), ReasoningEffort: new("low")})
	before := resume(ed)
	report := editortest.Call(ed, wire.TurnContext, wire.TurnParams{ThreadID: ed.ThreadID, TurnID: first.TurnID})

	after := reopen(ed)
	assert.Equal(t, before, after)
	assert.Equal(t, []thread.Turn{first, second}, after.Turns)
	assert.True(t, after.PlanReady)
	assert.Equal(t, report, editortest.Call(ed, wire.TurnContext, wire.TurnParams{ThreadID: ed.ThreadID, TurnID: first.TurnID}))
	page := editortest.Call(ed, wire.ThreadRead, wire.ThreadReadParams{ThreadID: ed.ThreadID, Before: second.TurnID})
	assert.Equal(t, thread.Page{Turns: []thread.Turn{first}}, page)

	ed.Model.Play(done())
	ed.Follow(editortest.Call(ed, wire.PlanExecute, ed.Thread()))
	ed.End()
	assert.Contains(t, ed.LastRequest().Text(), "Plan mode is over")
	assert.Contains(t, ed.LastRequest().Text(), "No earlier session ID is valid")
	assert.NotContains(t, ed.LastRequest().Text(), "may still be running")
}

func TestAfterACrashTheModelHearsWhatMayStillRun(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}})
	serve := scripted.Use("exec_command", map[string]any{"cmd": "exec sleep 601", "environment_id": "local", "yield_time_ms": 1})
	ed.Model.Play(editortest.Exec("devbox", "echo finished"), serve, editortest.Exec("devbox", "echo building; exec sleep 602"))
	ed.Prompt("build")
	ed.Await(editortest.Output("building\n"))
	ed.Kill()
	unended := func() []string {
		reopen(ed)
		ed.Turn("go on", done())
		return regexp.MustCompile(`- on (\w+), at \S+: (.*)`).FindAllString(ed.LastRequest().Text(), -1)
	}

	listed := unended()
	require.Len(t, listed, 1)
	assert.Regexp(t, `on devbox, .*: echo building; exec sleep 602$`, listed[0])
	assert.Contains(t, ed.LastRequest().Text(), "may still be running")
	assert.Equal(t, listed, unended(), "it is said once")
}

func TestASnapshotHoldsStoredAndRunningTurns(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	assert.Empty(t, resume(ed).Turns)
	ed.Turn("first", done())
	ed.Model.Play(shell("echo so far; exec sleep 600"))
	ed.Prompt("second")
	running := ed.Await(editortest.Output("so far\n")).Turn()

	turns := resume(ed).Turns
	assert.Equal(t, []string{"first", "second"}, prompts(turns))
	assert.Equal(t, running.Items, turns[1].Items)
}

func TestACrashDuringACommandLeavesItsOutcomeUnknown(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	ed.Model.Play(shell("echo ran >> runs; echo started; exec sleep 600"))
	ed.Prompt("go")
	ed.Await(editortest.Output("started"))
	ed.Kill()

	turn := reopen(ed).Turns[0]
	assert.Equal(t, thread.Interrupted, turn.Status)
	assert.Equal(t, thread.Interrupted, editortest.Items(turn, thread.CommandRun)[0].Status)
	ed.Turn("again", done())
	assert.Contains(t, ed.LastRequest().LastResult(), "may have run")
	assert.Equal(t, "ran\n", ed.Read("runs"))
}

// persistence/corrupt
func TestCutRecordsCostOnlyThemselves(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked})
	ed.Turn("first", shell("echo printed"), done())
	ed.Turn("second", done())
	ed.Quit()
	lines := strings.Split(strings.TrimSpace(testrig.ReadFile(t, logPath(ed))), "\n")
	for i, line := range lines {
		if strings.Contains(line, `"kind":"call"`) || i == len(lines)-1 {
			lines[i] = line[:len(line)/2]
		}
	}
	testrig.WriteFile(t, logPath(ed), strings.Join(lines, "\n"))

	ed.Restart()
	assert.Equal(t, []string{"first"}, list(ed))
	resume(ed)
	awaitWarning(ed, "damaged, and were skipped (2)")
	ed.Turn("third", done())
	assert.Contains(t, ed.LastRequest().Text(), "printed")
	assert.Equal(t, []string{"first", "second", "third"}, prompts(reopen(ed).Turns))
}

// persistence/lock
func TestASecondSidecarNamesTheOwnerAndCanFork(t *testing.T) {
	first := editortest.Start(t, stage.Plan{})
	first.Turn("shared", done())
	second := editortest.Join(t, first.Stage, nil)

	_, err := editortest.Try(second, wire.ThreadResume, first.Thread())
	assert.Equal(t, thread.Locked, kindOf(t, err))
	assert.ErrorContains(t, err, fmt.Sprint("process ", first.Client.Pid(), " on "))
	assert.ErrorContains(t, err, "fork it")
	_, err = editortest.Try(second, wire.ThreadDelete, first.Thread())
	assert.Equal(t, thread.Locked, kindOf(t, err))

	second.ThreadID = editortest.Call(second, wire.ThreadFork, wire.TurnParams{ThreadID: first.ThreadID}).ThreadID
	second.Turn("in the fork", done())
	assert.Equal(t, []string{"shared", "in the fork"}, prompts(resume(second).Turns))

	first.Kill()
	second.ThreadID = first.ThreadID
	assert.Equal(t, []string{"shared"}, prompts(resume(second).Turns))
}

func TestListRenameAndDelete(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	unused := ed.Thread()
	assert.Empty(t, list(ed))
	editortest.Call(ed, wire.ThreadDelete, unused)

	ed.StartThread(thread.Update{})
	editortest.Call(ed, wire.ThreadRename, wire.ThreadRenameParams{ThreadID: ed.ThreadID, Title: "named early"})
	ed.Turn("first", done())
	assert.Equal(t, []string{"named early"}, list(ed))
	editortest.Call(ed, wire.ThreadClose, ed.Thread())
	editortest.Call(ed, wire.ThreadRename, wire.ThreadRenameParams{ThreadID: ed.ThreadID, Title: "named when closed"})
	assert.Equal(t, "named when closed", resume(ed).Title)

	editortest.Call(ed, wire.ThreadDelete, ed.Thread())
	assert.Empty(t, list(ed))
	assert.NoDirExists(t, filepath.Dir(logPath(ed)))
	_, err := editortest.Try(ed, wire.ThreadResume, ed.Thread())
	assert.Equal(t, thread.NotFound, kindOf(t, err))
}

func TestNothingStandsInForAMachineOrProviderThatIsGone(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: unasked, Remotes: []stage.Remote{{ID: "devbox"}}})
	config := testrig.ReadFile(t, filepath.Join(ed.Home, "config.toml"))
	addProvider(t, ed, "gone", "chat").Play(done())
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: "devbox"}, {EnvironmentID: "local"}}})
	switchTo(ed, "gone")
	ed.Turn("first")
	testrig.WriteFile(t, filepath.Join(ed.Home, "config.toml"), config)
	require.NoError(t, os.Remove(filepath.Join(ed.Home, "environments.toml")))

	assert.Len(t, reopen(ed).Settings.Environments, 1)
	awaitWarning(ed, `"devbox" is no longer configured`)
	_, err := editortest.Try(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: editortest.Text("second")})
	assert.ErrorContains(t, err, `there is no model provider "gone"`)
	switchTo(ed, scripted.Name)
	ed.Turn("second", shell("touch unnamed"), editortest.Exec("local", "touch named"), done())
	assert.NoFileExists(t, ed.Path("unnamed"))
	assert.FileExists(t, ed.Path("named"))
}

func TestTheThreadsCommand(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{})
	run := func(args ...string) string {
		t.Helper()
		output, err := command(t, ed, args...)
		require.NoError(t, err, output)
		return strings.TrimSpace(output)
	}
	assert.Contains(t, run("threads"), "No thread began in this folder")
	first := ed.Turn("first \x1b[2J", done())
	ed.Turn("second", done())
	assert.Regexp(t, "^"+ed.ThreadID+`  \S+ \S+  "first \\x1b\[2J"$`, run("threads", "list"))

	output, err := command(t, ed, "threads", "delete", ed.ThreadID)
	assert.Error(t, err)
	assert.Contains(t, output, "is open in another agent-sidecar")

	fork := run("threads", "fork", ed.ThreadID[:8], "--turn", first.TurnID)
	run("threads", "rename", fork, "my", "copy")
	assert.Contains(t, run("threads", "list", "--json", "--all"), `"title":"my copy"`)
	ed.Model.Play(done())
	run("run", "--resume", fork[:8], "third")
	audit := run("threads", "show", fork)
	assert.Regexp(t, `(?s)Forked from `+ed.ThreadID+`.*user +"first \\x1b.*user +third`, audit)
	assert.NotContains(t, audit, "second")
	assert.Equal(t, strings.TrimSpace(testrig.ReadFile(t, logPath(ed))), run("threads", "show", "--json", ed.ThreadID))

	run("threads", "delete", fork)
	assert.NotContains(t, run("threads"), fork)
}
