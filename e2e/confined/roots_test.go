//go:build sandbox

package confined

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
)

// startIn starts a thread whose cwd is a folder below the machine's own.
func startIn(ed *editortest.Editor, id, folder string, update thread.Update) string {
	update.Environments = &[]thread.Selection{{EnvironmentID: id, Cwd: machine.Path(ed.Path(id + ":" + folder))}}
	return ed.StartThread(update).ThreadID
}

func configure(t *testing.T, ed *editortest.Editor, toml string) {
	testrig.WriteFile(t, ed.Home+"/config.toml", toml+"\n"+testrig.ReadFile(t, ed.Home+"/config.toml"))
}

func TestAnExtraRootIsARootLikeAnyOther(t *testing.T) {
	files := stage.Files{"app/a": "", "lib/b": "old\n", "lib/.git/HEAD": "", "lib/private/key": "walrus", "lib/.env": "API_SECRET=Zx81kqPw77ab\n"}
	onBoth(t, stage.Plan{Files: files}, func(t *testing.T, ed *editortest.Editor, id string) {
		configure(t, ed, "deny_read = ['private']")
		lib := machine.Path(ed.Path(id + ":lib"))
		threadID := startIn(ed, id, "app", thread.Update{ExtraRoots: &[]thread.FileRef{{EnvironmentID: id, URI: lib}}})

		asked, result := play(ed, editortest.Exec(id, "echo new > ../lib/b; touch c ../lib/.git/made; cat ../lib/private/key; cut -d= -f2 ../lib/.env"), thread.Decline)
		assert.Empty(t, asked)
		assert.Equal(t, "new\n", testrig.ReadFile(t, ed.Path(id+":lib/b")))
		assert.FileExists(t, ed.Path(id+":app/c"))
		assert.NoFileExists(t, ed.Path(id+":lib/.git/made"))
		assert.NotContains(t, result, "walrus")
		assert.Contains(t, result, "[secret:")

		editortest.Call(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: threadID})
		assert.Equal(t, "old\n", testrig.ReadFile(t, ed.Path(id+":lib/b")))

		require.NoError(t, os.Remove(ed.Path(id+":lib/b")))
		asked, _ = play(ed, editortest.Patch(id, "*** Add File: ../lib/b\n+patched\n"), thread.Decline)
		assert.Empty(t, asked)
		assert.FileExists(t, ed.Path(id+":lib/b"))
	})
}
