package threads

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// The stored thread in testdata/format1 must never be regenerated: users have ones like it.
func TestAThreadOfFormat1CarriesOn(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
	require.NoError(t, os.CopyFS(filepath.Join(ed.Home, "threads"), os.DirFS("testdata/format1/threads")))
	ed.ThreadID = "b06284d4e460bdba"

	audit, err := command(t, ed, "threads", "show", ed.ThreadID)
	require.NoError(t, err, audit)
	assert.Equal(t, testrig.ReadFile(t, "testdata/format1/audit.txt"), audit)

	snapshot := resume(ed)
	assert.Equal(t, "A typo and a picture", snapshot.Title)
	assert.Equal(t, sandbox.ReadOnly, snapshot.Settings.SandboxMode)
	assert.Equal(t, "/srv/app", string(snapshot.Settings.Environments[1].Cwd))
	assert.Equal(t, []string{"Fix the package name", "What is this?"}, prompts(snapshot.Turns))

	update(ed, thread.Update{Environments: &[]thread.Selection{}})
	ed.Turn("and now?", done())
	request := ed.LastRequest()
	assert.Contains(t, request.Text(), "The package name in main.go is fixed.")
	assert.Contains(t, request.LastResult(), "noise")
	assert.Equal(t, []string{"It is noise."}, request.Texts(model.Assistant))
	assert.Contains(t, string(request.Body), "data:image/png;base64,iVBOR")
	assert.Empty(t, editortest.Events[thread.Warning](ed))
}
