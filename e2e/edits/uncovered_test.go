package edits

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/session/model/scripted"
)

func TestUndoLeavesTheLastCopyOfWhatItDoesNotCover(t *testing.T) {
	inEachWorkspace(t, unconfined, stage.Files{".gitignore": "*.db\n"}, func(t *testing.T, w workspace) {
		w.user("seq 400000 > a.db")
		w.Turn("go", w.exec("gzip a.db"), done)
		assert.Len(t, undo(w.Editor, "").Conflicts, 1)
		assert.FileExists(t, w.Path(w.id+":a.db.gz"))
	})
}

func TestUndoLeavesWhatWasConvertedFromAFileThatTheScriptNames(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "build\n", "build/deep/x": "1\n", "build/deep/y": "2\n"}, func(t *testing.T, w workspace) {
		w.AcceptAll()
		w.Turn("go", w.exec("mv build/deep/x .; sed -i s/1/3/ x"), done)
		assert.Len(t, undo(w.Editor, "").Conflicts, 1)
		assert.Equal(t, "3\n", w.Read(w.id+":x"))

		w.Turn("go", w.exec("gzip <build/deep/y >y.gz; find build -name y -delete"), done)
		assert.Contains(t, undo(w.Editor, "").Summary, "Removed as new: y.gz on "+w.id+". If one was your only copy of something, redo brings it back.")
		w.redo()
		assert.FileExists(t, w.Path(w.id+":y.gz"))
	})
}

func TestWhatACommandIgnoresAndChangesIsUndone(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "", "notes/a": "mine\n"}, func(t *testing.T, w workspace) {
		w.user("seq 200000 >big.txt")
		before := w.tree()
		w.Turn("go", w.exec("printf 'notes\\nbig.txt\\n' >>.gitignore; seq 200001 >big.txt; echo x >notes/a"), done)
		assert.Empty(t, undo(w.Editor, "").Gaps)
		assert.True(t, maps.Equal(before, w.tree()))
	})
}

func TestChangesInAFolderThatLeavesAnIgnoredPlaceAreNamed(t *testing.T) {
	inEachWorkspace(t, "", stage.Files{".gitignore": "/gen\n", "gen/a": "1\n"}, func(t *testing.T, w workspace) {
		w.AcceptAll()
		w.Turn("go", w.exec("mv gen src && sed -i s/1/2/ src/*"), done)
		assert.Contains(t, undo(w.Editor, "").Summary, "it was not covered when the command began: src/a")
		assert.Equal(t, "2\n", w.Read(w.id+":gen/a"))
	})
}

func TestUndoNamesTheRepositoryThatItLeaves(t *testing.T) {
	inEachWorkspace(t, unconfined, nil, func(t *testing.T, w workspace) {
		w.Turn("go", w.exec("git init -q app; echo 1 >app/f"), done)
		assert.Contains(t, undo(w.Editor, "").Summary, "a new repository, which undo leaves in place: app/.git")
	})
}

func TestAHiddenFileStaysOutOfTheStateFolder(t *testing.T) {
	inEachWorkspace(t, "deny_read = [\"priv\"]\n", stage.Files{"priv/k": "private words\n"}, func(_ *testing.T, w workspace) {
		w.user("echo public words >only-here")
		w.Turn("go", w.exec("touch g"), done)
		w.user("cd " + filepath.Dir(w.Home) + "; grep -rq --include=store 'public words' .; ! grep -r --include=store 'private words' .")
	})
}

func TestAnApprovedCommandsHiddenFileIsNotStored(t *testing.T) {
	inEachWorkspace(t, "deny_read = [\"priv\"]\n", stage.Files{"priv/k": "1\n"}, func(t *testing.T, w workspace) {
		w.AcceptAll()
		w.Turn("go", scripted.Use("exec_command", args{
			"environment_id": w.id, "cmd": "echo 2 > priv/k", "sandbox_permissions": "require_escalated", "justification": "It has to.",
		}), done)
		require.Equal(t, "2\n", w.Read(w.id+":priv/k"))
		review := w.review()
		assert.Empty(t, review.Changes)
		require.Len(t, review.Gaps, 1)
		assert.Equal(t, "priv/k", review.Gaps[0].Path)
	})
}

func TestTheReviewNamesWhatAScriptPlainlyChangedDeepInAnIgnoredFolder(t *testing.T) {
	files := stage.Files{".gitignore": "build/\n", "build/x/appended": "1\n", "build/x/removed": "1\n", "build/x/same": "1\n", "build/y/a.js": "1\n", "covered": ""}
	inEachWorkspace(t, "", files, func(t *testing.T, w workspace) {
		w.Turn("go", w.exec("cd build; echo 2 >> x/appended; rm x/removed y/*.js; false && echo > x/same; rm ../covered"), done)
		var named []string
		for _, gap := range w.review().Gaps {
			named = append(named, gap.Path)
		}
		assert.Equal(t, []string{"build/x/appended", "build/x/removed", "build/y/a.js"}, named)
	})
}
