package edits

import (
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
