package edits

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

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

// A workspace is one machine's folder in a test of commands.
type workspace struct {
	*editortest.Editor
	t  *testing.T
	id string
}

func inEachWorkspace(t *testing.T, config string, files stage.Files, test func(*testing.T, workspace)) {
	t.Parallel()
	for _, id := range []string{"local", "devbox"} {
		t.Run(id, func(t *testing.T) {
			ed := start(t, stage.Plan{Config: config, Files: files, Remotes: devbox(files)})
			awaitTick(t)
			test(t, workspace{ed, t, id})
		})
	}
}

// user runs a script as the user would, in a terminal of their own.
func (w workspace) user(script string) {
	w.t.Helper()
	cmd := exec.CommandContext(w.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = w.Dir(w.id), append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	output, err := cmd.CombinedOutput()
	require.NoError(w.t, err, "%s", output)
	awaitTick(w.t)
}

// awaitTick lets the clock that stamps files move on. Until then, the index cannot rule out that the next command wrote them.
func awaitTick(t *testing.T) {
	written := time.Now()
	testrig.Eventually(t, "the clock's tick", func() bool { return time.Since(written) > 25*time.Millisecond })
}

func (w workspace) tree() map[string]string { return testrig.Tree(w.t, w.Dir(w.id)) }

func (w workspace) exec(script string) scripted.Reply { return editortest.Exec(w.id, script) }

// shell starts terminal 1, and leaves it running.
func (w workspace) shell() scripted.Reply {
	return scripted.Use("exec_command", args{"environment_id": w.id, "cmd": "sh", "tty": true, "yield_time_ms": 1})
}

func typed(text string) scripted.Reply {
	return scripted.Use("write_stdin", args{"session_id": 1, "chars": text, "yield_time_ms": 30000})
}

func (w workspace) review() thread.Review {
	return editortest.Call(w.Editor, wire.ReviewRead, wire.ReviewReadParams{ThreadID: w.ThreadID})
}

func (w workspace) resume() {
	w.Restart()
	editortest.Call(w.Editor, wire.ThreadResume, w.Thread())
}

func changedPaths(changes []thread.FileChange) (paths []string) {
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	return paths
}

// untilGo runs two scripts, and between them waits until the user makes goFile.
func (w workspace) untilGo(before, after string) scripted.Reply {
	script := before + "; echo waiting; until [ -e " + w.goFile() + " ]; do sleep 0.01; done; " + after
	return scripted.Use("exec_command", args{"environment_id": w.id, "cmd": script, "yield_time_ms": 30000})
}

func (w workspace) goFile() string { return w.Dir(w.id) + "/../go-" + w.id }

func TestUndoTakesBackWhatCommandsDidAfterARestart(t *testing.T) {
	t.Parallel()
	files := stage.Files{
		"notes.txt": "mine\n", "a.go": "package a\n", "old/name.txt": "moved\n", "conf": "x=1\n", "run.sh": "#!/bin/sh\n",
		"image.bin": "\x00\x01\xff", "empty": "", "same.txt": "1\n", ".gitignore": ".env\n", ".env": "A=1\n",
	}
	const script = `rm notes.txt empty; echo new > a.go; mkdir -p new/deep; mv old/name.txt new/deep/; sed -i.bak s/1/2/ conf; chmod 755 run.sh
		rm link; ln -s conf link; ln -s nowhere dangling; printf '\000\002' > image.bin; echo A=2 > .env; seq 500000 > big.txt; echo 2 > same.txt`
	for name, setup := range map[string]string{
		"plain": "true",
		"git":   "git init -q; git add .; git reset -q notes.txt; git -c user.name=u -c user.email=u@example.com commit -qm first; echo mine >> a.go",
	} {
		t.Run(name, func(t *testing.T) {
			inEachWorkspace(t, "", files, func(t *testing.T, w workspace) {
				w.user("ln -s a.go link; seq 900000 > big.txt; " + setup)
				before := w.tree()
				w.Turn("go", w.exec(script), done)
				require.NotEqual(t, before, w.tree())
				assert.Empty(t, w.review().Gaps)
				w.Kill()
				w.resume()

				assert.Empty(t, undo(w.Editor, "").Conflicts)
				assert.Equal(t, before, w.tree())
				assert.NoDirExists(t, w.Path(w.id+":new"))
			})
		})
	}
}

func TestACommandSaysWhichFilesItChanged(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{"a": "1\n", "b": "2\n", "c": "3\n"}, func(t *testing.T, w workspace) {
		turn := w.Turn("go", w.exec("rm a; mv b d; echo 4 >> c; touch e"), done)

		assert.Contains(t, w.LastRequest().LastResult(), "\n"+`Files changed: deleted "a", updated "c", moved "b" to "d", added "e"`+"\n")
		changes := editortest.Items(turn, thread.CommandRun)[0].Changes
		assert.Equal(t, []string{"a", "c", "d", "e"}, changedPaths(changes))
		assert.Equal(t, 1, changes[1].Added)
		events := editortest.Events[thread.FilesChanged](w.Editor)
		require.Len(t, events, 1)
		assert.Equal(t, w.id, events[0].EnvironmentID)
		assert.Contains(t, events[0].URIs, machine.Path(w.Path(w.id+":b")))

		assert.Contains(t, result(w.Editor, w.exec("seq 130 | xargs touch")), ", and 120 more\n")
		assert.NotContains(t, result(w.Editor, w.exec("make --version")), "Files changed")
	})
}

func TestAPatchAndAFormatterAreOneChange(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{"f": "1\n2\n"}, func(t *testing.T, w workspace) {
		before := w.tree()
		w.Turn("go", patch(w.id, "*** Update File: f\n-1\n+one  \n*** Add File: g\n+g  \n"), w.exec("for f in f g; do tr -d ' ' < $f > t; mv t $f; done"),
			patch(w.id, "*** Update File: f\n-2\n+two\n"), done)

		changes := w.review().Changes
		require.Equal(t, []string{"f", "g"}, changedPaths(changes))
		assert.Equal(t, []string{"1\n2\n", "one\ntwo\n"}, []string{changes[0].Before, changes[0].After})
		undo(w.Editor, "")
		assert.Equal(t, before, w.tree())
	})
}

func TestAnInterruptedTurnKeepsWhatItTyped(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"first": "1\n"}, func(t *testing.T, w workspace) {
		w.Model.Play(w.shell(), typed("rm first\n"), done)
		w.Prompt("go")
		w.Await(editortest.Item("the input", func(it thread.Item) bool { return it.Type == thread.ToolUse }))
		w.user("while [ -e first ]; do sleep 0.01; done")
		w.Interrupt()
		assert.Equal(t, []string{"first"}, changedPaths(w.review().Changes))
	})
}

func TestAnEarlierTurnsTerminalIsWatchedOnlyOnceItIsTypedInto(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"agents": "1\n", "users": "2\n"}, func(t *testing.T, w workspace) {
		w.Turn("go", w.shell(), done)
		w.user("echo mine > users")
		before := w.tree()
		w.Turn("go", typed("rm agents; exit\n"), done)

		assert.Equal(t, []string{"agents"}, changedPaths(w.review().Changes))
		undo(w.Editor, "")
		assert.Equal(t, before, w.tree())
	})
}

func TestAPatchComesAfterWhatARunningCommandHasDone(t *testing.T) {
	inEachWorkspace(t, asking, stage.Files{"f": "0\n"}, func(t *testing.T, w workspace) {
		script := "until [ -e " + w.goFile() + " ]; do sleep 0.01; done; echo 1 > f; sleep 600"
		w.Model.Play(scripted.Use("exec_command", args{"environment_id": w.id, "cmd": script, "yield_time_ms": 1}),
			w.exec("mkdir -p pause"), patch(w.id, "*** Update File: f\n-1\n+2\n"), done)
		w.Prompt("go")
		w.NextApproval().Accept()
		pause := w.NextApproval()
		w.user("touch " + w.goFile() + "; until grep -q 1 f; do sleep 0.01; done")
		pause.Decline()
		w.NextApproval().Accept()
		w.End()

		require.Len(t, undo(w.Editor, "").Conflicts, 1, "no call was waiting when the command wrote")
		w.overwrite("f")
		assert.Equal(t, "0\n", w.Read(w.id+":f"))
	})
}

func TestTheUsersSaveDuringACommandIsNotTheAgents(t *testing.T) {
	w := workspace{start(t, stage.Plan{Config: unconfined, Files: stage.Files{"users": "old\n", "agents": "old\n"}}), t, "local"}
	w.user("git init -q; git add .; git -c user.name=u -c user.email=u@example.com commit -qm first; git repack -adq") // or, without events, it is in doubt
	w.Open("users")
	w.Model.Play(w.untilGo("true", "echo new > agents"), done)
	w.Prompt("go")
	w.Await(editortest.Output("waiting"))
	w.Edit("users", "mine\n")
	w.Save("users")
	editortest.Call(w.Editor, wire.FileRead, wire.FileReadParams{ThreadID: w.ThreadID, Path: "users"}) // so the save has been heard
	w.user("touch " + w.goFile())
	w.End()

	assert.Equal(t, []string{"agents"}, changedPaths(w.review().Changes))
	undo(w.Editor, "")
	assert.Equal(t, []string{"mine\n", "old\n"}, []string{w.Read("users"), w.Read("agents")})
}

func TestTheUsersSaveIsNotTheAgentsOnAMachineThatSharesTheFolder(t *testing.T) {
	w := workspace{start(t, stage.Plan{Config: unconfined, Files: stage.Files{"users": "old\n", "agents": "old\n"}, Remotes: devbox(nil)}), t, "devbox"}
	w.user("rmdir ../devbox; ln -s local " + w.Dir("devbox"))
	w.user("git init -q; git add .; git -c user.name=u -c user.email=u@example.com commit -qm first; git repack -adq")
	w.Open("users")
	saved, edit := make(chan struct{}), typed("echo new > agents; exit\n")
	edit.Hold = saved
	w.Model.Play(scripted.Use("exec_command", args{"environment_id": w.id, "cmd": "echo waiting; sh", "tty": true, "yield_time_ms": 1}), edit, done)
	w.Prompt("go")
	w.Await(editortest.Output("waiting"))
	w.Edit("users", "mine\n")
	w.Save("users")
	editortest.Call(w.Editor, wire.FileRead, wire.FileReadParams{ThreadID: w.ThreadID, Path: "users"}) // so the save has been heard
	close(saved)
	w.End()

	assert.Equal(t, []string{"agents"}, changedPaths(w.review().Changes))
}

func TestAnotherThreadsChangeIsNeverReverted(t *testing.T) {
	inEachWorkspace(t, unconfined, nil, func(t *testing.T, w workspace) {
		w.Model.Play(w.untilGo("mkdir empty", "true"))
		w.Prompt("wait")
		w.Await(editortest.Output("waiting"))
		first := w.ThreadID
		w.StartThread(thread.Update{})
		w.Turn("go", w.exec("echo theirs > theirs"), done)
		w.Model.Play(done)
		w.user("touch " + w.goFile())
		w.Await(editortest.Heard(func(e thread.TurnCompleted) bool { return e.ThreadID == first }))

		review := editortest.Call(w.Editor, wire.ReviewRead, wire.ReviewReadParams{ThreadID: first})
		require.Len(t, review.Gaps, 1)
		assert.Equal(t, "theirs", review.Gaps[0].Path)
		assert.Equal(t, []string{"theirs"}, changedPaths(review.Changes))
		editortest.Call(w.Editor, wire.TurnUndo, wire.TurnUndoParams{ThreadID: first})
		assert.Equal(t, "theirs\n", w.Read(w.id+":theirs"))
	})
}

func TestDestroyingWhatUndoDoesNotCoverAsksFirst(t *testing.T) {
	files := stage.Files{".gitignore": "data/\nbuild/\ntmp/\n", "tmp/notes": "mine\n", "data/db": "rows\n", "build/app": "old\n", "a": "1\n", "b": "2\n"}
	inEachWorkspace(t, "", files, func(t *testing.T, w workspace) {
		w.user("git init -q")
		var reasons []string
		w.AnswerWith(func(approval thread.Approval) thread.Answer {
			reasons = append(reasons, approval.Reason)
			return thread.Answer{Decision: thread.Decline}
		})
		for _, script := range []string{"rm data/db", "cd data && rm *", ": > data/db", "cp a data/db", "mv data/db .", "sed -i s/r/x/ data/db", "echo | tee data/db", "echo > tmp/notes"} {
			assert.Contains(t, result(w.Editor, w.exec(script)), "declined", script)
		}
		assert.Equal(t, "rows\n", w.Read(w.id+":data/db"))
		assert.Contains(t, strings.Join(reasons, "\n"), `"data/db", which undo does not cover`)

		for _, script := range []string{"echo new > build/app; rm build/app", "echo > data/new", "cp a data", "cp data/db .", "echo >> data/db", "rm b", "echo > /dev/null"} {
			assert.Contains(t, result(w.Editor, w.exec(script)), "exited with code 0", script)
		}
	})
}

func TestOnlyAnEmptyFolderMakesWayForTheFileThatHadItsName(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{"notes.txt": "mine\n", "used": "old\n"}, func(t *testing.T, w workspace) {
		w.Turn("go", w.exec("rm notes.txt used; mkdir notes.txt used"), done)
		w.user("echo mine > used/f")

		assert.Len(t, undo(w.Editor, "").Conflicts, 1)
		assert.Equal(t, []string{"mine\n", "mine\n"}, []string{w.Read(w.id + ":notes.txt"), w.Read(w.id + ":used/f")})
	})
}
