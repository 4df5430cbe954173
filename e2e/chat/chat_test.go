package chat

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func stageWith(t *testing.T, plan stage.Plan, replies ...scripted.Reply) *stage.Stage {
	t.Parallel()
	set := editortest.SetStage(t, plan)
	set.Model.Play(replies...)
	return set
}

func lastRequest(set *stage.Stage) scripted.Request {
	requests := set.Model.Requests()
	return requests[len(requests)-1]
}

func done() scripted.Reply { return scripted.Say("done") }

func TestAWholeTaskWithDiffUndoAndRewind(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: unasked, Files: stage.Files{"a.txt": "old\n"}},
		editortest.Exec("", "seq 100"), editortest.Patch("", "*** Update File: a.txt\n@@\n-old\n+new\n"),
		scripted.Say("## Fix", "ed\n- `a.txt` is **ne", "w** now\n"))
	tt := start(t, set, "fix the file")
	tt.seeTurns(1)
	for _, once := range []string{"> fix the file\n", "  │ 10\n  ┆ 84 more lines", "  │ 100\n  ✓ exit 0", "  -old\n  +new\n", "Fixed\n• a.txt is new now\n"} {
		assert.Equal(t, 1, strings.Count(tt.all(), once), once)
	}

	tt.press("/output", enter)
	tt.seeOnScreen("Show the output of")
	tt.press(enter)
	tt.see("  │ 49\n  │ 50\n")
	tt.press("/diff", enter)
	tt.see("\n-old\n+new\n")
	tt.press("/undo", enter)
	testrig.Eventually(t, "the undo", func() bool { return testrig.ReadFile(t, set.Path("a.txt")) == "old\n" })
	tt.see("Reverted")
	tt.press("/redo", enter)
	tt.see("Restored a.txt")
	assert.Equal(t, "new\n", testrig.ReadFile(t, set.Path("a.txt")))
	tt.press("/rew", enter)
	tt.seeOnScreen("Go back to before")
	tt.press(enter)
	tt.see("Rewound the conversation")
	assert.Equal(t, "old\n", testrig.ReadFile(t, set.Path("a.txt")))
	tt.seeOnScreen("\n> fix the file")
	tt.press(ctrlC, ctrlD)
	tt.seeExit(0)
	tt.see("To go on with this thread: agent-sidecar attach ")
}

func TestAnUndoOffersToOverwriteAllFilesInConflict(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: unasked, Files: stage.Files{"a": "old\n", "b": "old\n"}}, editortest.Exec("", "echo new | tee a b"), done())
	tt := start(t, set, "write both")
	tt.seeTurns(1)
	testrig.WriteFile(t, set.Path("a"), "mine\n")
	testrig.WriteFile(t, set.Path("b"), "mine\n")
	tt.press("/undo", enter)
	tt.seeOnScreen("Overwrite all 2")
	tt.press(down, enter)
	tt.see("Reverted b on local, a on local")
	assert.Equal(t, "old\nold\n", testrig.ReadFile(t, set.Path("a"))+testrig.ReadFile(t, set.Path("b")))
}

func TestThePromptHasLinesHistoryAndCompletion(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: unasked, Files: stage.Files{
		"docs/notes.md": "THE NOTES", ".agents/skills/release/SKILL.md": "---\nname: release\ndescription: Cuts one\n---\nTHE SKILL",
	}}, done(), done(), done())
	tt := start(t, set)
	tt.press("one\\", enter, "twö\n", "\x1b[200~three\r/four\x1b[201~", up, "\x01", "2½ ", enter)
	tt.seeTurns(1)
	assert.Contains(t, lastRequest(set).Text(), "one\ntwö\n2½ three\n/four")

	tt.press("read @note")
	tt.seeOnScreen("› " + "  @docs/notes.md")
	tt.press(tab, "$rel")
	tt.seeOnScreen("Cuts one")
	tt.press(enter, "now", enter)
	tt.seeTurns(2)
	assert.Contains(t, lastRequest(set).Text(), "THE NOTES")
	assert.Contains(t, lastRequest(set).Text(), "THE SKILL")

	tt.press("/nothing", enter)
	tt.seeOnScreen("There is no /nothing")
	tt.press("\x15", ctrlD)
	tt.seeExit(0)
	assert.Len(t, set.Model.Requests(), 2)

	tt = start(t, set)
	testrig.Eventually(t, "the history of the earlier thread", func() bool {
		tt.press(down, up)
		return strings.Contains(tt.screen(), "> read @docs/notes.md $release now")
	})
}

func TestAnApprovalTakesOneKeyButNoneThatWasMeantForThePrompt(t *testing.T) {
	hold := make(chan struct{})
	first := editortest.Exec("", "touch one")
	first.Hold = hold
	set := stageWith(t, stage.Plan{Config: asked}, first, editortest.Exec("", "touch two"), editortest.Exec("", "touch three"), editortest.Exec("", "touch three"), done())
	tt := start(t, set, "chat", "go")
	tt.press("sa")
	tt.seeOnScreen("> sa")
	close(hold)
	tt.seeOnScreen("Tab goes to this question")
	tt.press("y any")
	tt.seeOnScreen("> say any")
	assert.NoFileExists(t, set.Path("one"))

	tt.press(tab)
	tt.seeOnScreen("[y]es · [n]o · no, with a [r]eason · for this [t]hread · [s]top")
	tt.press("y")
	tt.see("> touch two")
	assert.FileExists(t, set.Path("one"))
	tt.press(ctrlC)
	tt.seeOnScreen("[y]es")
	tt.press("r", "not that one", enter)
	tt.see("> touch three")
	assert.Contains(t, lastRequest(set).LastResult(), "not that one")
	tt.seeOnScreen("[y]es")
	tt.press("t")
	tt.seeTurns(1)
	assert.NoFileExists(t, set.Path("two"))
	assert.Equal(t, 3, strings.Count(tt.all(), "? Run this command"))
}

func TestSteeringAndStopping(t *testing.T) {
	hold := make(chan struct{})
	set := stageWith(t, stage.Plan{Config: unasked},
		scripted.Reply{Text: []string{"I begin with a long line. "}, Pause: hold}, done(), scripted.Reply{Text: []string{"never finished at all "}, Fault: scripted.Stall}, done())
	tt := start(t, set, "chat", "go")
	tt.seeOnScreen("I begin with a long line.")
	tt.press("and this", enter)
	tt.seeOnScreen("waiting: and this")
	close(hold)
	tt.seeTurns(1)
	assert.Contains(t, lastRequest(set).Text(), "and this")
	assert.NotContains(t, tt.all(), "waiting:")

	tt.press("again", enter)
	tt.seeOnScreen("never finished")
	tt.press(escape)
	tt.see("interrupted in")
	tt.press("/retry", enter)
	tt.seeTurns(2)
}

func TestAMessageThatIsRefusedReturnsToThePrompt(t *testing.T) {
	tt := open(t, stageWith(t, stage.Plan{NoModel: true}), nil)
	tt.seeOnScreen("local")
	tt.press("keep me", enter)
	tt.see("config.toml")
	tt.seeOnScreen("\n> keep me")
}

func TestPickersChangeTheNextTurn(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: asked, Remotes: []stage.Remote{{ID: "devbox"}}}, editortest.Exec("", "echo on $HARNESS_MACHINE"), done())
	tt := start(t, set)
	tt.press("/mode", enter)
	tt.seeOnScreen("Changes nothing")
	tt.press("plan", enter)
	tt.seeOnScreen("plan mode")
	tt.press("\x1b[Z", "/model", enter)
	tt.seeOnScreen("✓ scripted")
	tt.press(escape, "/model other", enter)
	tt.seeOnScreen("other · local")

	tt.press("/machines", enter)
	tt.seeOnScreen("✓ devbox")
	tt.press("devbox", down, up, enter, "only", enter)
	tt.seeOnScreen("other · devbox")
	tt.press("/permissions", enter, "full", enter)
	tt.seeOnScreen("Let the agent do anything")
	tt.press(down, enter)
	tt.seeOnScreen("full access · other")
	tt.press("go", enter)
	tt.see("│ on devbox")
	assert.Equal(t, "other", set.Model.Requests()[0].Model)
}

func TestTypingIntoARunningCommand(t *testing.T) {
	script := `printf '\033[?1049h\033[?25lname: '; read name; echo "${#name} letters at $(stty size)"; cat`
	set := stageWith(t, stage.Plan{Config: unasked}, scripted.Use("exec_command", map[string]any{"cmd": script, "tty": true, "yield_time_ms": 250}), done())
	tt := start(t, set, "chat", "go")
	tt.seeTurns(1)
	tt.press("\x14")
	tt.seeOnScreen("Type into")
	tt.press(enter)
	tt.seeOnScreen("| name:")
	tt.press("Adx\x7fa")
	tt.seeOnScreen("| name: Ada")
	tt.press(enter)
	tt.seeOnScreen("| 3 letters at 24 76")
	tt.press("\x1d")
	tt.seeOnScreen("scripted · local")
	tt.press(ctrlD)
	tt.seeExit(0)
	tt.see("Ending on local, since it is not detached")
}

func TestItFitsAResizedTerminalAndNeedsNoColour(t *testing.T) {
	words := strings.Repeat("word ", 30)
	set := stageWith(t, stage.Plan{Config: unasked}, scripted.Say("**"+words+"end** \x1b]0;title\x07"), scripted.Say(words+"last"))
	tt := open(t, set, []string{"NO_COLOR=1"}, "chat", "go")
	tt.seeTurns(1)
	assert.Contains(t, tt.all(), "\n**word word")
	assert.NotContains(t, tt.written(), "\x1b]0;title")

	tt.resize(30, 10)
	tt.press(strings.Repeat("x", 40))
	tt.seeOnScreen("> " + strings.Repeat("x", 27))
	testrig.Eventually(t, "the prompt wraps", func() bool { return regexp.MustCompile(`\n  x{13}\s`).MatchString(tt.screen()) })
	tt.press(enter)
	tt.see("\nword word word word word word\nlast\n")
	assert.NotRegexp(t, `\x1b\[[0-9;]*[1-9][0-9;]*m`, tt.written())
}

func TestTheTerminalIsRestoredHoweverItEnds(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: unasked})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT} {
		tt := start(t, set)
		require.NoError(t, tt.cmd.Process.Signal(signal))
		tt.seeExit(0)
	}

	tt := open(t, set, nil, "attach", "nosuch")
	tt.seeExit(1)
	tt.see(`nosuch`)

	set.Model.Play(editortest.Exec("", "true"), done())
	tt = start(t, set, "chat", "go")
	tt.seeTurns(1)
	ed := editortest.Join(t, set, nil)
	id := editortest.Call(ed, wire.ThreadList, wire.ThreadListParams{}).Threads[0].ThreadID
	require.NoError(t, syscall.Kill(ownerOf(t, set, id), syscall.SIGKILL))
	tt.seeExit(1)
	tt.see("the sidecar ended")
}

func ownerOf(t *testing.T, set *stage.Stage, threadID string) (pid int) {
	_, err := fmt.Sscanf(testrig.ReadFile(t, set.Home+"/threads/"+threadID+"/owner"), "process %d", &pid)
	require.NoError(t, err)
	return pid
}

func TestATurnIsLeftRunningAndJoinedAgain(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: asked}, scripted.Reply{Text: []string{"First this."}, Calls: editortest.Exec("", "touch f").Calls}, done())
	tt := start(t, set, "chat", "go")
	tt.seeOnScreen("[y]es")
	tt.press(ctrlD)
	tt.seeOnScreen("Let it go on")
	tt.press(enter)
	tt.seeExit(0)
	tt.see("The thread goes on. To join it again: agent-sidecar attach ")
	pid := ownerOf(t, set, regexp.MustCompile(`attach (\w+)`).FindStringSubmatch(tt.all())[1])

	tt = start(t, set, "attach")
	tt.seeOnScreen("[y]es")
	tt.press("y")
	tt.seeTurns(1)
	for _, once := range []string{"> go\n", "First this.", "$ touch f", "✓ exit 0"} {
		assert.Equal(t, 1, strings.Count(tt.all(), once), once)
	}
	tt.press(ctrlC, ctrlC)
	tt.seeExit(0)
	testrig.AwaitDeath(t, pid)
}

func TestAnEditorsThreadIsWatchedAndCarriedOnWhenTheEditorQuits(t *testing.T) {
	set := stageWith(t, stage.Plan{Config: asked}, editortest.Exec("", "touch f"), done(), scripted.Say("still here"))
	ed := editortest.JoinWith(t, set, func(options *client.Options) { options.Share = true })
	ed.Prompt("from the editor")
	question := ed.NextApproval()
	tt := start(t, set, "attach")
	tt.seeOnScreen("also open elsewhere")
	tt.seeOnScreen("[y]es")
	question.Accept()
	tt.see("answered elsewhere")
	assert.Equal(t, thread.Completed, ed.End().Status)
	tt.seeTurns(1)

	ed.Quit()
	testrig.Eventually(t, "it has the thread to itself", func() bool { return !strings.Contains(tt.screen(), "also open elsewhere") })
	tt.press("more", enter)
	tt.see("still here")
	assert.Equal(t, 1, strings.Count(tt.all(), "> from the editor"))
}
