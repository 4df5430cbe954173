package edits

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

func (w workspace) gapReasons() map[string]string {
	reasons := map[string]string{}
	for _, gap := range w.review().Gaps {
		reasons[gap.Path] = gap.Reason
	}
	return reasons
}

const foundLater = "it may not be the agent's change: it was found only after a command was cut short"

func TestWhatACommandChangedBeforeACrashIsRecoveredInDoubt(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"keys/f": "0\n"}, func(t *testing.T, w workspace) {
		w.user("chmod 700 keys")
		want := w.everything()
		w.Model.Play(w.exec("touch earlier"), w.untilGo("rm keys/f; rmdir keys", "true"))
		w.Prompt("go")
		w.Await(editortest.Output("waiting"))
		for range 2 {
			w.Kill()
			w.user("echo mine >users")
			w.resume()
			assert.Equal(t, []string{"earlier", "keys/f", "users"}, changedPaths(w.review().Changes))
			assert.Equal(t, map[string]string{"keys/f": foundLater, "users": foundLater}, w.gapReasons())
		}

		assert.Len(t, undo(w.Editor, "").Conflicts, 2)
		w.overwrite("keys/f")
		want["users"] = "644 mine\n"
		assert.Equal(t, want, w.everything())
		w.Kill()
		w.resume()
		w.redo()
		assert.Equal(t, map[string]string{"earlier": "644 ", "users": "644 mine\n"}, w.tree())
	})
}

func TestWhatBecameOfFoldersBeforeACrashIsNamed(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"d/f": "0\n", "repo/.git/HEAD": "0\n"}, func(t *testing.T, w workspace) {
		w.user("mkdir empty; chmod 755 d")
		w.Model.Play(w.exec("chmod 750 d"), w.untilGo("chmod 700 d; mv repo moved; rmdir empty", "true"))
		w.Prompt("go")
		w.Await(editortest.Output("waiting"))
		w.Kill()
		w.resume()
		gaps := w.gapReasons()
		assert.Equal(t, "the folder was removed, and "+foundLater, gaps["empty"])
		assert.Equal(t, "the folder went from mode 755 to 700, and "+foundLater, gaps["d"])
		assert.Equal(t, "it was moved to moved/.git, and "+foundLater, gaps["repo/.git"])
		assert.Len(t, undo(w.Editor, "").Gaps, len(gaps))
	})
}

func TestARecoveryPutsNothingInDoubtThatWasStoredAlready(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"stored": "0\n", "twice": "0\n"}, func(t *testing.T, w workspace) {
		before := w.tree()
		w.Model.Play(w.background("touch .; sleep 600"), w.exec("echo 1 >stored; echo 1 >twice; mkdir made"),
			patch(w.id, "*** Add File: patched\n+1\n"), w.untilGo("echo 2 >twice", "true"))
		w.Prompt("go")
		w.Await(editortest.Output("waiting"))
		w.Kill()
		w.resume()
		w.Turn("next", w.exec("echo later >later"), done)
		assert.Equal(t, []string{"later"}, changedPaths(w.review().Changes))
		undo(w.Editor, "")

		require.Len(t, undo(w.Editor, "").Conflicts, 1)
		w.overwrite("twice")
		assert.Equal(t, before, w.tree())
	})
}

func TestWhatACommandChangedIsRecoveredAfterItsExecutorEnds(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			w := workspace{start(t, stage.Plan{Config: unconfined, Remotes: devbox(stage.Files{"f": "0\n"})}), t, "devbox"}
			w.Model.Play(w.untilGo("rm f", "true"), done)
			w.Prompt("go")
			w.Await(editortest.Output("waiting"))
			require.NoError(t, w.StopRemote("devbox", signal))
			require.NoError(t, w.StartRemote(testrig.Context(t), "devbox"))
			w.End()

			assert.Equal(t, map[string]string{"f": foundLater}, w.gapReasons())
			w.overwrite("f")
			assert.Equal(t, "0\n", w.Read("devbox:f"))
		})
	}
}

func TestACrashThatCannotBeRecoveredIsAGap(t *testing.T) {
	w := workspace{start(t, stage.Plan{Config: unconfined, Files: stage.Files{"f": "0\n"}}), t, "local"}
	w.Model.Play(w.untilGo("rm f", "true"))
	w.Prompt("go")
	w.Await(editortest.Output("waiting"))
	w.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(w.Home, "tree")))
	w.resume()
	assert.Equal(t, map[string]string{".": "the sidecar stopped while a command was running"}, w.gapReasons())
}

func TestACleanExitLeavesNoCopies(t *testing.T) {
	w := workspace{start(t, stage.Plan{Config: unconfined, Files: stage.Files{"f": "0\n"}}), t, "local"}
	w.Turn("go", w.exec("touch g"), done)
	held := filepath.Join(w.Home, "tree", "held")
	require.NotEmpty(t, testrig.Tree(t, held))
	w.Restart()
	assert.Empty(t, testrig.Tree(t, held))
}
