package edits

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func reopen(ed *editortest.Editor) wire.Snapshot {
	ed.Kill()
	ed.Restart()
	return editortest.Call(ed, wire.ThreadResume, ed.Thread())
}

func rewind(ed *editortest.Editor, itemID string) (wire.Rewound, error) {
	return editortest.Try(ed, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: ed.ThreadID, ItemID: itemID})
}

func texts(turns []thread.Turn, kind thread.ItemType) (texts []string) {
	for _, turn := range turns {
		for _, item := range editortest.Items(turn, kind) {
			texts = append(texts, item.Text)
		}
	}
	return texts
}

func set(environmentID, from, to string) scripted.Reply {
	return patch(environmentID, "*** Update File: f\n-"+from+"\n+"+to+"\n")
}

func TestUndoAndRedoOutlastARestartAndShowInTheTranscript(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "0\n"}, Remotes: devbox(stage.Files{"f": "0\n"})})
	ed.Turn("go", set("", "0", "1"), set("devbox", "0", "1"), done)
	ed.Write("devbox:f", "mine\n")
	conflict := undo(ed, "").Conflicts[0]
	editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID, Overwrite: []thread.FileRef{{EnvironmentID: "devbox", URI: conflict.URI}}})
	assert.Equal(t, []string{"0\n", "0\n"}, []string{ed.Read("f"), ed.Read("devbox:f")})
	live := texts(ed.State().Turns, thread.Undone)
	require.Len(t, live, 2)
	assert.Equal(t, live, texts(reopen(ed).Turns, thread.Undone))

	editortest.Call(ed, wire.TurnRedo, ed.Thread())
	assert.Equal(t, []string{"1\n", "mine\n"}, []string{ed.Read("f"), ed.Read("devbox:f")})
	assert.Equal(t, "Restored f on local, f on devbox.", texts(reopen(ed).Turns, thread.Undone)[2])
	ed.Turn("next", done)
	assert.Contains(t, ed.LastRequest().Text(), "The user restored an earlier turn's edits of f on devbox.")
}

func TestARevertThatWasDiscardedWithItsBufferIsRepeated(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "0\n\n"}})
	ed.Turn("first", patch("", "*** Add File: earlier\n"), done)
	ed.Turn("go", set("", "0", "1"), done)
	ed.Open("f")
	ed.Edit("f", "1\n\nmine\n")
	assert.Contains(t, undo(ed, "").Summary, "not yet saved: f on local")
	assert.Equal(t, []string{"0\n\nmine\n", "1\n\n"}, []string{ed.Buffer("f"), ed.Read("f")})

	reopen(ed)
	assert.Equal(t, "Reverted f on local.", undo(ed, "").Summary)
	assert.Equal(t, "0\n\n", ed.Read("f"))
	assert.Equal(t, "Reverted earlier on local.", undo(ed, "").Summary)
}

func TestRewindReturnsEveryMachineAndTheConversationAcrossACompaction(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "0\n"}, Remotes: devbox(stage.Files{"f": "0\n"})})
	first := ed.Turn("keep this", set("", "0", "1"), done)
	second := ed.Turn("regret", set("", "1", "2"), set("devbox", "0", "2"), done)
	ed.Model.Play(scripted.Say("the notes"))
	ed.Follow(editortest.Call(ed, wire.ThreadCompact, ed.Thread()))
	ed.End()
	ed.Turn("regret more", set("devbox", "2", "3"), done)
	whole := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID, WholeThread: true}).Changes
	assert.Equal(t, []string{"0\n", "2\n", "0\n", "3\n"}, []string{whole[0].Before, whole[0].After, whole[1].Before, whole[1].After})
	reopen(ed)
	log := filepath.Join(ed.Home, "threads", ed.ThreadID, "log.jsonl")
	require.Contains(t, testrig.ReadFile(t, log), `"format":1`)

	rewound, err := rewind(ed, second.Items[0].ID)
	require.NoError(t, err)
	assert.Equal(t, editortest.Text("regret"), rewound.Input)
	assert.Equal(t, "Rewound the conversation. Reverted f on devbox, f on local.", rewound.Undo.Summary)
	assert.Equal(t, []string{"keep this"}, texts(rewound.Turns, thread.UserMessage))
	assert.Equal(t, []string{"1\n", "0\n"}, []string{ed.Read("f"), ed.Read("devbox:f")})
	assert.Contains(t, testrig.ReadFile(t, log), `"format":2`, "an earlier release must refuse it")
	assert.Equal(t, first.TurnID, editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).TurnID)
	_, err = rewind(ed, second.Items[0].ID)
	require.ErrorContains(t, err, "no message of yours")

	for _, restart := range []bool{false, true} {
		if restart {
			assert.Equal(t, []string{"keep this", "anew"}, texts(reopen(ed).Turns, thread.UserMessage))
		}
		ed.Turn("anew", done)
		assert.Contains(t, ed.LastRequest().Text(), "keep this")
		assert.NotRegexp(t, "regret|the notes|The user reverted", ed.LastRequest().Text())
	}
	rewound, err = rewind(ed, first.Items[0].ID)
	require.NoError(t, err)
	assert.Empty(t, texts(rewound.Turns, thread.UserMessage))
	assert.Equal(t, "0\n", ed.Read("f"))
}

func TestRewindToASteeringMessageKeepsTheStartOfItsTurn(t *testing.T) {
	ed := start(t, stage.Plan{Config: asking, Files: stage.Files{"f": "0\n"}})
	ed.Model.Play(set("", "0", "1"), set("", "1", "2"), done)
	turnID := ed.Prompt("keep this")
	approval := ed.NextApproval()
	steering := editortest.Call(ed, wire.TurnSteer, wire.TurnSteerParams{ThreadID: ed.ThreadID, Input: editortest.Text("regret")})
	approval.Accept()
	ed.NextApproval().Accept()
	ed.End()
	ed.Turn("regret more", done)
	reopen(ed)

	rewound, err := rewind(ed, steering.ItemID)
	require.NoError(t, err)
	assert.Equal(t, "1\n", ed.Read("f"))
	assert.Equal(t, []string{"keep this"}, texts(rewound.Turns, thread.UserMessage))
	assert.Len(t, editortest.Items(rewound.Turns[0], thread.FileChanges), 1)
	fork := editortest.Call(ed, wire.ThreadFork, wire.TurnParams{ThreadID: ed.ThreadID, TurnID: turnID})
	assert.Equal(t, []string{"keep this"}, texts(fork.Turns, thread.UserMessage))

	assert.Equal(t, turnID, undo(ed, "").TurnID)
	assert.Equal(t, "0\n", ed.Read("f"))
	ed.Turn("anew", done)
	assert.NotContains(t, ed.LastRequest().Text(), "regret")
}

func TestRewindKeepsTheConversationUntilEveryFileIsBack(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "0\n"}, Remotes: devbox(stage.Files{"f": "0\n"})})
	message := ed.Turn("go", set("", "0", "1"), set("devbox", "0", "1"), done).Items[0].ID
	ed.Write("f", "mine\n")
	require.NoError(t, ed.StopRemote("devbox", syscall.SIGKILL))
	reopen(ed)

	_, err := rewind(ed, message)
	require.ErrorContains(t, err, "f on local was left as it is")
	require.ErrorContains(t, err, "cannot reach devbox")
	assert.Equal(t, "mine\n", ed.Read("f"))
	assert.Equal(t, []string{"go"}, texts(editortest.Call(ed, wire.ThreadResume, ed.Thread()).Turns, thread.UserMessage))

	ed.Write("f", "1\n")
	require.NoError(t, ed.StartRemote(testrig.Context(t), "devbox"))
	ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
	_, err = rewind(ed, message)
	require.NoError(t, err)
	assert.Equal(t, []string{"0\n", "0\n"}, []string{ed.Read("f"), ed.Read("devbox:f")})
	editortest.Call(ed, wire.TurnRedo, ed.Thread())
	assert.Equal(t, []string{"1\n", "1\n"}, []string{ed.Read("f"), ed.Read("devbox:f")})
}

func TestTheModelHearsAgainOfAnUndoThatARewindMadeItForget(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "0\n"}})
	ed.Turn("go", set("", "0", "1"), done)
	undo(ed, "")
	_, err := rewind(ed, ed.Turn("regret", done).Items[0].ID)
	require.NoError(t, err)
	ed.Turn("anew", done)
	assert.Equal(t, 1, strings.Count(ed.LastRequest().Text(), "The user reverted"))
}

func TestAForkSaysThatItCannotTakeBackWhatItsOriginalDid(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"f": "0\n"}})
	turn := ed.Turn("go", set("", "0", "1"), done)
	ed.ThreadID = editortest.Call(ed, wire.ThreadFork, wire.TurnParams{ThreadID: ed.ThreadID}).ThreadID
	rewound, err := rewind(ed, turn.Items[0].ID)
	require.NoError(t, err)
	assert.Contains(t, rewound.Undo.Summary, "before this thread was forked remains")
	assert.Equal(t, "1\n", ed.Read("f"))
}

func TestUndoSaysThatTheBudgetTookACheckpoint(t *testing.T) {
	ed := start(t, stage.Plan{Config: "undo_budget_mb = 0\n"})
	ed.Turn("go", patch("", "*** Add File: old\n+old\n"), done)
	ed.Turn("go", patch("", "*** Add File: new\n+new\n"), done)
	editortest.Call(ed, wire.ThreadClose, ed.Thread())
	editortest.Call(ed, wire.ThreadResume, ed.Thread())

	assert.Equal(t, "Reverted new on local.", undo(ed, "").Summary)
	assert.Contains(t, undo(ed, "").Summary, "removed to stay within undo_budget_mb: old on local")

	stored := filepath.Join(ed.Home, "threads", ed.ThreadID, "edits")
	require.DirExists(t, stored)
	editortest.Call(ed, wire.ThreadDelete, ed.Thread())
	assert.NoDirExists(t, stored)
}

// testdata/format1 is a thread as commit 7e790f0 wrote it, but for the name of its workspace.
// Its first turn changed two lines of f, of which the user reverted the last, and deleted run.sh.
// Its second moved f to g. Its third added new, and was undone.
func TestAThreadOfFormatOneIsUndoneRedoneAndRewound(t *testing.T) {
	ed := start(t, stage.Plan{Files: stage.Files{"g": "one\n2\n3\n"}})
	threads := filepath.Join(ed.Home, "threads")
	require.NoError(t, os.CopyFS(threads, os.DirFS("testdata/format1")))
	stored, err := os.ReadDir("testdata/format1")
	require.NoError(t, err)
	ed.ThreadID = stored[0].Name()
	for _, name := range []string{"index.json", "log.jsonl", "edits/log.jsonl"} {
		path := filepath.Join(threads, ed.ThreadID, name)
		testrig.WriteFile(t, path, strings.ReplaceAll(testrig.ReadFile(t, path), "file:///workspace", machine.Path(ed.Dir("local")).URI()))
	}
	turns, left := editortest.Call(ed, wire.ThreadResume, ed.Thread()).Turns, testrig.Tree(t, ed.Dir("local"))

	assert.Equal(t, "Reverted g on local.", undo(ed, "").Summary)
	editortest.Call(ed, wire.TurnRedo, ed.Thread())
	assert.Equal(t, left, testrig.Tree(t, ed.Dir("local")))
	_, err = rewind(ed, turns[0].Items[0].ID)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"f": "644 1\n2\n3\n", "run.sh": "755 #!/bin/sh\n"}, testrig.Tree(t, ed.Dir("local")))
}

func TestWhatCommandsDidIsUndoneAndRedoneOnEveryMachine(t *testing.T) {
	const script = `chmod 755 run; rm dir/a; rmdir dir; echo file > dir; rm file; mkdir file; echo in > file/in; ln -sf dir link; printf '\0\2' > blob; mv old "$(printf 'caf\351')"`
	files := stage.Files{"run": "true\n", "dir/a": "a\n", "file": "f\n", "link": "l\n", "blob": "\x00\x01", "old": "o\n"}
	ed := start(t, stage.Plan{Config: unconfined, Files: files, Remotes: devbox(files)})
	trees := func() []map[string]string {
		return []map[string]string{testrig.Tree(t, ed.Dir("local")), testrig.Tree(t, ed.Dir("devbox"))}
	}
	before := trees()
	ed.Turn("go", editortest.Exec("", script), editortest.Exec("devbox", script), done)
	after := trees()
	reopen(ed)

	assert.Len(t, editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID}).Changes, 16)
	assert.Empty(t, undo(ed, "").Conflicts)
	assert.Equal(t, before, trees())
	assert.Empty(t, editortest.Call(ed, wire.TurnRedo, ed.Thread()).Conflicts)
	assert.Equal(t, after, trees())
}
