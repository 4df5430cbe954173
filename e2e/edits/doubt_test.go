package edits

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// overwrite undoes, and takes the earlier version of a file.
func (w workspace) overwrite(name string) thread.Undo {
	file := thread.FileRef{EnvironmentID: w.id, URI: machine.Path(w.Path(w.id + ":" + name))}
	return editortest.Call(w.Editor, wire.TurnUndo, wire.TurnUndoParams{ThreadID: w.ThreadID, Overwrite: []thread.FileRef{file}})
}

func (w workspace) background(script string) scripted.Reply {
	return scripted.Use("exec_command", args{"environment_id": w.id, "cmd": script, "yield_time_ms": 1})
}

// workBesideAServer runs a turn in which the user makes the file "users", and then a command makes "agents".
func (w workspace) workBesideAServer() {
	w.Model.Play(w.background("touch .; sleep 600"), w.exec("echo a > agents"), done)
	w.Prompt("go")
	w.NextApproval().Accept()
	next := w.NextApproval()
	w.user("echo mine > users")
	next.Accept()
	w.End()
}

func TestTheUsersWorkBesideAServerIsInDoubt(t *testing.T) {
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		w.workBesideAServer()
		w.resume()
		review := w.review()
		require.Equal(t, []string{"users", "agents"}, changedPaths(review.Changes))
		require.Len(t, review.Gaps, 2)
		assert.Equal(t, "a command was still running when the turn ended", review.Gaps[0].Reason)
		assert.Equal(t, "users", review.Gaps[1].Path)

		conflicts := undo(w.Editor, "").Conflicts
		require.Len(t, conflicts, 1)
		assert.Contains(t, conflicts[0].Reason, "may not be the agent's")
		assert.Equal(t, "mine\n", w.Read(w.id+":users"))
		assert.NoFileExists(t, w.Path(w.id+":agents"))

		editortest.Call(w.Editor, wire.ReviewResolve, wire.ReviewResolveParams{
			ThreadID: w.ThreadID, TurnID: review.TurnID, Hunks: []int{review.Changes[0].Hunks[0].ID}, State: thread.Kept,
		})
		assert.Empty(t, undo(w.Editor, "").Conflicts)
		assert.Equal(t, "mine\n", w.Read(w.id+":users"))
	})
}

func TestRewindGoesPastAChangeInDoubt(t *testing.T) {
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		first := w.Turn("first", done)
		w.workBesideAServer()
		message := editortest.Items(first, thread.UserMessage)[0]
		editortest.Call(w.Editor, wire.ThreadRewind, wire.ThreadRewindParams{ThreadID: w.ThreadID, ItemID: message.ID})
		assert.Equal(t, "mine\n", w.Read(w.id+":users"))
		assert.NoFileExists(t, w.Path(w.id+":agents"))

		w.overwrite("users")
		assert.NoFileExists(t, w.Path(w.id+":users"))
	})
}

func TestWhatIsRemovedBesideAnotherThreadCanBeHadBack(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"notes.txt": "mine\n"}, func(t *testing.T, w workspace) {
		w.Model.Play(w.untilGo("mkdir empty", "true"))
		w.Prompt("wait")
		w.Await(editortest.Output("waiting"))
		w.StartThread(thread.Update{})
		w.Turn("go", w.exec("rm notes.txt"), done)

		require.Len(t, undo(w.Editor, "").Conflicts, 1)
		w.overwrite("notes.txt")
		assert.Equal(t, "mine\n", w.Read(w.id+":notes.txt"))
	})
}

func TestAnEarlierTurnsCommandIsWatchedWhileItIsPolled(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"f": "0\n"}, func(t *testing.T, w workspace) {
		w.Turn("go", w.background("until [ -e "+w.goFile()+" ]; do sleep 0.01; done; rm f"), done)
		w.user("echo mine > users")
		before := w.tree()
		w.Model.Play(typed(""), done)
		w.Prompt("wait")
		w.Await(editortest.Item("the poll", func(it thread.Item) bool { return it.Type == thread.ToolUse }))
		w.user("touch " + w.goFile())
		w.End()

		assert.Empty(t, undo(w.Editor, "").Conflicts)
		assert.Equal(t, before, w.tree())
	})
}

func TestTheUsersLinesInTheAgentsNewFileSurvive(t *testing.T) {
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		w.Model.Play(w.exec("echo a > new.txt"), w.exec("echo b >> new.txt"), w.exec("echo c >> new.txt"), done)
		w.Prompt("go")
		w.NextApproval().Accept()
		for _, line := range []string{"mine", "more"} {
			next := w.NextApproval()
			w.user("echo " + line + " >> new.txt")
			next.Accept()
		}
		w.End()

		assert.Equal(t, 3, w.review().Changes[0].Added)
		assert.Empty(t, undo(w.Editor, "").Conflicts)
		assert.Equal(t, "mine\nmore\n", w.Read(w.id+":new.txt"))
		editortest.Call(w.Editor, wire.TurnRedo, w.Thread())
		assert.Equal(t, "a\nmine\nb\nmore\nc\n", w.Read(w.id+":new.txt"))
	})
}
