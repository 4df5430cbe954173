package edits

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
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

// everything is the tree, and the mode of each folder.
func (w workspace) everything() map[string]string {
	all := w.tree()
	require.NoError(w.t, filepath.Walk(w.Dir(w.id), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.IsDir() {
			all[strings.TrimPrefix(path+"/", w.Dir(w.id)+"/")+"."] = info.Mode().String()
		}
		return err
	}))
	return all
}

func (w workspace) redo() thread.Undo { return editortest.Call(w.Editor, wire.TurnRedo, w.Thread()) }

func (w workspace) acceptAll() {
	w.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept} })
}

func TestFoldersAreUndoneAndRedone(t *testing.T) {
	const nested = "mkdir -p app/node_modules/x; echo 1 >app/node_modules/x/i; echo node_modules >app/.gitignore; git init -q app; echo 2 >app/f"
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		w.acceptAll()
		for _, test := range []struct{ setUp, script, summary string }{
			{"mkdir -m 700 keys; mkdir -m 750 keys/old; echo k >keys/old/id", "rm -r keys", "keys/old/id"},
			{"mkdir -p a/b/c; chmod 1777 a/b", "rm -r a", "a/ on ID, a/b/ on ID, a/b/c/"},
			{"echo 1 >f", "rm f; mkdir -p f/x/y f/z", "f on ID, f/z/ on ID, f/x/y/ on ID, f/x/ on ID, f/"},
			{"mkdir -m 700 d", "chmod 777 d", "d/"},
			{"true", "chmod 711 .", "./"},
			{"mkdir d; echo 1 >d/f; chmod 555 d", "chmod 755 d; rm -r d; mkdir e; echo 2 >e/g; chmod 500 e", "d/f on ID, e/g"},
			{"mkdir -m 700 d", "rmdir d; mkdir d; touch d/f", "d/f on ID, d/"},
			{nested, "mv app web", "web/.gitignore on ID, web/f on ID, app/node_modules on ID, app/.git"},
			{"mkdir -p app/out; echo 1 >app/out/o; echo /app/out >.gitignore; chmod 700 app", "mv app web", "app/out"},
			{"echo '*.db' >.gitignore; truncate -s 2M a.db", "mkdir to; mv a.db to/a.txt", "a.db"},
		} {
			w.user("chmod -R u+w .; find . -mindepth 1 -delete; " + test.setUp)
			before := w.everything()
			w.Turn("go", w.exec(test.script), done)
			after := w.everything()

			undone := undo(w.Editor, "")
			assert.Equal(t, before, w.everything(), test.script)
			assert.Empty(t, undone.Gaps, test.script)
			assert.Contains(t, undone.Summary, "Reverted "+strings.ReplaceAll(test.summary+" on ID.", "ID", w.id))
			assert.Empty(t, w.redo().Conflicts)
			assert.Equal(t, after, w.everything(), test.script)
		}
	})
}

func TestUndoKeepsWhatTheUserDidToFolders(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{"d/f": "1\n", "repo/.git/HEAD": "mine\n"}, func(t *testing.T, w workspace) {
		w.Turn("go", w.exec("mkdir used; chmod 777 d; mv repo moved"), done)
		w.user("echo mine >used/f; chmod 700 d; mkdir -p users repo/.git")
		mine := w.everything()

		undone := undo(w.Editor, "")
		assert.Equal(t, mine, w.everything())
		require.Len(t, undone.Conflicts, 1)
		assert.Contains(t, undone.Conflicts[0].Reason, "it could not be moved to repo/.git")

		w.user("rmdir repo/.git")
		assert.Empty(t, undo(w.Editor, "").Conflicts)
		assert.Equal(t, "mine\n", w.Read(w.id+":repo/.git/HEAD"))
		assert.NoDirExists(t, w.Path(w.id+":moved"))
	})
}

func TestUndoMovesBackOnlyWhatWasMoved(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "out*\n", "out/o": "1\n"}, func(t *testing.T, w workspace) {
		w.acceptAll()
		w.Turn("go", w.exec("mv out out2"), done)
		w.user("mv out2 out3; mkdir out2; echo mine >out2/f")
		mine := w.everything()
		w.resume()
		assert.Contains(t, undo(w.Editor, "").Summary, "it has been replaced since the move")
		assert.Equal(t, mine, w.everything())

		assert.Empty(t, w.overwrite("out2").Conflicts)
		assert.Equal(t, "mine\n", w.Read(w.id+":out/f"))
		assert.Empty(t, w.redo().Conflicts)
		assert.Equal(t, mine, w.everything())
	})
}

func TestAMoveIsUndoneInOrderWithTheEditsAroundIt(t *testing.T) {
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		w.acceptAll()
		for _, scripts := range [][2]string{
			{"mv a.db a.txt", "sed -i 1d a.txt"}, {"rm src/f", "mv a.db src/f"}, {"rm -r src", "mv out src"}, {"mv out gen", "rm gen/o"},
		} {
			w.user("rm -rf *; printf 'out\n*.db\n' >.gitignore; mkdir src out; echo 1 >src/f; echo 2 >out/o; seq 200000 >a.db")
			before := w.everything()
			w.Turn("go", w.exec(scripts[0]), w.exec(scripts[1]), done)
			after := w.everything()

			assert.Empty(t, undo(w.Editor, "").Conflicts, scripts)
			assert.True(t, maps.Equal(before, w.everything()), scripts)
			assert.Empty(t, w.redo().Conflicts, scripts)
			assert.True(t, maps.Equal(after, w.everything()), scripts)
		}
	})
}

func TestChangesWithoutHunksAreShownAndTold(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "out*\n", "out/o": "1\n", "d/f": "2\n"}, func(t *testing.T, w workspace) {
		w.acceptAll()
		w.user("mkdir old; chmod 755 d")
		w.Turn("go", w.exec("mv out out2; chmod 700 d; rmdir old; mkdir new; echo >new/f"), done)
		var shown []string
		for _, change := range w.review().Layout {
			shown = append(shown, change.Path+": "+change.What)
			assert.Contains(t, w.LastRequest().LastResult(), shown[len(shown)-1])
		}
		assert.Equal(t, []string{"d: the folder went from mode 755 to 700", "old: the folder was removed", "out2: it was moved here from out"}, shown)
		undo(w.Editor, "")
		assert.Empty(t, w.review().Layout)
	})
}

func TestRevertingOneHunkReturnsAFileToAPrivateFolder(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{"keys/id": "k\n"}, func(t *testing.T, w workspace) {
		w.acceptAll()
		w.user("chmod 700 keys")
		before := w.everything()
		w.Turn("go", w.exec("rm -r keys"), done)
		w.resume()

		editortest.Call(w.Editor, wire.ReviewResolve, wire.ReviewResolveParams{ThreadID: w.ThreadID, TurnID: w.review().TurnID, Hunks: []int{1}, State: thread.Reverted})
		assert.Equal(t, before, w.everything())
	})
}

func TestAFolderMadeBesideAServerStays(t *testing.T) {
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		w.Model.Play(w.background("touch .; sleep 600"), w.exec("mkdir agents"), done)
		w.Prompt("go")
		w.NextApproval().Accept()
		next := w.NextApproval()
		w.user("mkdir users")
		next.Accept()
		w.End()

		undo(w.Editor, "")
		assert.Equal(t, map[string]string{"users": testrig.EmptyFolder}, w.tree())
	})
}

func TestTheEarlierVersionOfAFileThatGrewTooLargeIsOffered(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{"notes": "mine\n", "huge": "small\n"}, func(t *testing.T, w workspace) {
		w.Turn("go", w.exec("truncate -s 17M notes; truncate -s 65M huge"), done)
		assert.Contains(t, w.LastRequest().LastResult(), `updated "huge", updated "notes"`)
		w.resume()
		require.Len(t, undo(w.Editor, "").Conflicts, 2)

		w.overwrite("notes")
		assert.Equal(t, "mine\n", w.Read(w.id+":notes"))
		assert.Contains(t, w.overwrite("huge").Summary, "move it away first")
		w.user("mv huge away")
		w.overwrite("huge")
		assert.Equal(t, "small\n", w.Read(w.id+":huge"))

		w.redo()
		info, err := os.Stat(w.Path(w.id + ":notes"))
		require.NoError(t, err)
		assert.EqualValues(t, 17<<20, info.Size())
	})
}

// randomScript does a few things among a few names, so that they often meet. Many fail, which is fine.
func randomScript(random *rand.Rand) string {
	name := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "b", "c"}[random.IntN(3)]
		}
		return strings.Join(parts, "/")
	}
	actions := []string{
		"mkdir -p $1", "mkdir -p -m $4 $1", "mkdir -p $(dirname $1); echo $3 >$1", "echo $3 >>$1", "rm -rf $1", "rm -rf ${1%%/*}",
		"mv $1 $2", "mv ${1%%/*} $2", "mv ${1%%/*} ${2%%/*}", "chmod $4 $1", "chmod $4 ${1%%/*}", "ln -s nowhere/$3 $1",
	}
	script := []string{"exec 2>/dev/null"}
	for range 1 + random.IntN(5) {
		mode := []string{"700", "750", "755", "1777"}[random.IntN(4)]
		script = append(script, fmt.Sprintf("set -- %s %s %d %s", name(), name(), random.IntN(4), mode), actions[random.IntN(len(actions))])
	}
	return strings.Join(script, "; ") + "; echo >>log" // so that each turn has something to undo
}

func TestUndoAndRedoRestoreEveryByteAndModeOfRandomCommands(t *testing.T) {
	inEachWorkspace(t, asking, nil, func(t *testing.T, w workspace) {
		w.acceptAll()
		for seed := range uint64(6) {
			random := rand.New(rand.NewPCG(seed, 0))
			w.user("set +e; " + randomScript(random) + "; " + randomScript(random))
			states, scripts := []map[string]string{w.everything()}, []string{}
			for range 3 {
				first, second := randomScript(random), randomScript(random)
				w.Turn("go", w.exec(first), w.exec(second), done)
				require.NotContains(t, w.LastRequest().LastResult(), "Refused")
				states, scripts = append(states, w.everything()), append(scripts, first+"\n"+second)
			}
			for i, script := range slices.Backward(scripts) {
				summary := undo(w.Editor, "").Summary
				require.Equal(t, states[i], w.everything(), "seed %d, undo of\n%s\n%s", seed, script, summary)
			}
			for i, script := range scripts {
				summary := w.redo().Summary
				require.Equal(t, states[i+1], w.everything(), "seed %d, redo of\n%s\n%s", seed, script, summary)
			}
		}
	})
}
