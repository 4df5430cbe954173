package edits

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func undo(ed *editortest.Editor, turnID string) thread.Undo {
	return editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID, TurnID: turnID})
}

// patch/undo
func TestUndoRevertsOnlyTheAgentsEditsOnEveryMachineAfterARestart(t *testing.T) {
	ed := start(t, stage.Plan{
		Config:  unconfined,
		Files:   stage.Files{"a.txt": "1\n2\n3\n", ".git/HEAD": "first", ".git/index": "first"},
		Remotes: devbox(stage.Files{"run.sh": "#!/bin/sh\n"}),
	})
	far := testrig.Tree(t, ed.Dir("devbox"))
	ed.Turn("go", patch("", "*** Update File: a.txt\n-1\n+agent\n"), editortest.Exec("", "mkdir built"),
		patch("devbox", "*** Delete File: run.sh\n*** Add File: new/dir/file\n"), done)
	for _, name := range []string{"b.txt", "notes.txt", ".git/HEAD", ".git/index"} {
		ed.Write(name, "the user's")
	}
	ed.Write("a.txt", "agent\n2\nuser\n")
	want := testrig.Tree(t, ed.Dir("local"))
	want["a.txt"] = "644 1\n2\nuser\n"
	delete(want, "built")
	ed.Kill()
	ed.Restart()
	editortest.Call(ed, wire.ThreadResume, ed.Thread())

	assert.Equal(t, "Reverted a.txt on local, run.sh on devbox, new/dir/file on devbox, built/ on local.\n"+
		`Undo covers files, not other effects of the commands that this turn ran: "mkdir built".`, undo(ed, "").Summary)

	assert.Equal(t, want, testrig.Tree(t, ed.Dir("local")))
	assert.Equal(t, far, testrig.Tree(t, ed.Dir("devbox")))
	assert.Contains(t, editortest.Events[thread.FilesChanged](ed), thread.FilesChanged{ThreadID: ed.ThreadID, EnvironmentID: "local", URIs: []machine.Path{machine.Path(ed.Path("a.txt"))}})
	ed.Turn("next", done)
	assert.Contains(t, ed.LastRequest().Text(), "The user reverted an earlier turn's edits of a.txt on local.")
}

func TestUndoLeavesAFileThatWasSavedAsUTF16Since(t *testing.T) {
	const utf16 = "\xff\xfea\x00\n\x00"
	ed := start(t, stage.Plan{Files: stage.Files{"f": "a\nb\n"}})
	ed.Turn("go", patch("", "*** Update File: f\n-b\n"), done)
	ed.Write("f", utf16)

	assert.Contains(t, undo(ed, "").Summary, "edited since")
	assert.Equal(t, utf16, ed.Read("f"))
}

func TestUndoNamesWhatWasTypedIntoAnEarlierCommand(t *testing.T) {
	ed := start(t, stage.Plan{Config: unconfined})
	started := result(ed, scripted.Use("exec_command", args{"cmd": "sh", "tty": true, "yield_time_ms": 1}))
	id, err := strconv.Atoi(regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(started)[1])
	require.NoError(t, err)
	ed.Turn("go", patch("", "*** Add File: f\n"), scripted.Use("write_stdin", args{"session_id": id, "chars": "touch built\n"}), done)

	assert.Equal(t, []string{"touch built"}, undo(ed, "").Commands)
}

func TestUndoStepsBackTurnByTurn(t *testing.T) {
	ed := start(t, stage.Plan{Config: asking, Files: stage.Files{"f": "0\n"}})
	refusal := func(turnID string) error {
		_, err := editortest.Try(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.Thread().ThreadID, TurnID: turnID})
		return err
	}
	assert.ErrorContains(t, refusal(""), "has edited no file")
	ed.Model.Play(patch("", "*** Update File: f\n-0\n+1\n"), done)
	ed.Prompt("go")
	approval := ed.NextApproval()
	assert.ErrorContains(t, refusal(""), "a turn is running")
	approval.Accept()
	ed.End()
	ed.AcceptAll()
	ed.Turn("go", patch("", "*** Update File: f\n-1\n+2\n"), done)
	talk := ed.Turn("only talk", done)

	nothing := undo(ed, "")
	assert.Equal(t, []string{talk.TurnID, "Nothing was reverted: this turn changed no file that undo covers."}, []string{nothing.TurnID, nothing.Summary})
	assert.Equal(t, "2\n", ed.Read("f"))
	assert.Equal(t, nothing.Summary, undo(ed, talk.TurnID).Summary)
	assert.ErrorContains(t, refusal("0123"), "0123")
	for _, want := range []string{"1\n", "0\n"} {
		undo(ed, "")
		assert.Equal(t, want, ed.Read("f"))
	}
	assert.ErrorContains(t, refusal(""), "have been undone")
}

func TestUndoFinishesWhenAMachineIsBack(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: devbox(nil)})
	ed.Turn("go", patch("", "*** Add File: near\n+n\n"), patch("devbox", "*** Add File: far\n+f\n"), done)
	require.NoError(t, ed.StopRemote("devbox", syscall.SIGKILL))
	ed.Restart()
	editortest.Call(ed, wire.ThreadResume, ed.Thread())

	review := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID})
	assert.Equal(t, "f\n", review.Changes[1].After)
	first := undo(ed, "")
	require.Len(t, first.Conflicts, 1)
	assert.Contains(t, first.Conflicts[0].Reason, "cannot reach devbox")
	assert.NoFileExists(t, ed.Path("near"))

	require.NoError(t, ed.StartRemote(testrig.Context(t), "devbox"))
	ed.Await(editortest.EnvironmentIs("devbox", thread.Ready))
	assert.Equal(t, "Reverted far on devbox.", undo(ed, "").Summary)
	assert.NoFileExists(t, ed.Path("devbox:far"))
}

func TestReviewShowsTheWholeTurnAndRevertsAHunk(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: devbox(stage.Files{"f": "1\n2\n3\n"})})
	turn := ed.Turn("go", patch("devbox", "*** Update File: f\n-1\n+draft\n"), patch("devbox", "*** Update File: f\n-draft\n+one\n@@\n-3\n+three\n"), done)

	review := editortest.Call(ed, wire.ReviewRead, wire.ReviewReadParams{ThreadID: ed.ThreadID})
	require.Equal(t, turn.TurnID, review.TurnID)
	require.Len(t, review.Changes, 1)
	change := review.Changes[0]
	assert.Equal(t, []string{"devbox", "f", "1\n2\n3\n", "one\n2\nthree\n"}, []string{change.EnvironmentID, change.Path, change.Before, change.After})

	review = editortest.Call(ed, wire.ReviewResolve, wire.ReviewResolveParams{
		ThreadID: ed.ThreadID, TurnID: turn.TurnID, Hunks: []int{change.Hunks[0].ID}, State: thread.Reverted,
	})
	assert.Equal(t, thread.Reverted, review.Changes[0].Hunks[0].State)
	assert.Equal(t, []string{"1\n2\nthree\n", "1\n2\nthree\n"}, []string{review.Changes[0].After, ed.Read("devbox:f")})
}

func TestNoTurnStartsDuringAnUndo(t *testing.T) {
	asked, answer := make(chan struct{}), make(chan struct{})
	ed := editortest.Join(t, editortest.SetStage(t, stage.Plan{Files: stage.Files{"f": "0\n"}}), func(routes *rpc.Routes) {
		routes.Raw("workspace/applyEdit", func(ctx context.Context, _ []byte) (any, error) {
			rpc.Async(ctx)
			close(asked)
			<-answer
			return nil, errors.New("closed")
		})
	})
	ed.Turn("go", set("", "0", "1"), done)
	ed.Open("f")
	ed.Edit("f", "1\nmine\n")
	var undoing sync.WaitGroup
	undoing.Go(func() { _, _ = editortest.Try(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID}) })
	<-asked

	_, err := editortest.Try(ed, wire.TurnStart, wire.TurnStartParams{ThreadID: ed.ThreadID, Input: editortest.Text("now")})
	close(answer)
	undoing.Wait()
	require.ErrorContains(t, err, "an undo is under way")
	ed.Turn("later", done)
}
