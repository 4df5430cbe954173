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
	"agent-sidecar/internal/wire"
)

func TestAResumeKeepsTheEditorsConfigsAndRereadsThoseOfTheFile(t *testing.T) {
	choose := func(ed *editortest.Editor, id string) {
		update(ed, thread.Update{Environments: &[]thread.Selection{{EnvironmentID: id}}})
	}
	restrict := func(ed *editortest.Editor) {
		editortest.Call(ed, wire.EnvironmentConfigure, wire.EnvironmentConfigureParams{
			ThreadID: ed.Thread().ThreadID, EnvironmentID: "devbox",
			Config: thread.EnvironmentConfig{State: thread.ConfigReady, SandboxMode: sandbox.ReadOnly},
		})
	}
	const unconfined = "sandbox_mode = 'danger-full-access'\n"
	for _, test := range []struct {
		name, inFile, inFileLater string
		live                      func(t *testing.T, ed *editortest.Editor, file string)
		want                      sandbox.Mode
	}{
		{name: "deselected before a turn", want: sandbox.ReadOnly, live: func(_ *testing.T, ed *editortest.Editor, _ string) {
			restrict(ed)
			choose(ed, "local")
			ed.Turn("go", done())
		}},
		{name: "deselected after a turn", want: sandbox.ReadOnly, live: func(_ *testing.T, ed *editortest.Editor, _ string) {
			ed.Turn("go", done())
			restrict(ed)
			choose(ed, "local")
		}},
		{name: "given over the file's", inFile: unconfined, inFileLater: unconfined, want: sandbox.ReadOnly, live: func(_ *testing.T, ed *editortest.Editor, _ string) {
			restrict(ed)
			ed.Turn("go", done())
		}},
		{name: "of a machine that was gone for a while", want: sandbox.ReadOnly, live: func(t *testing.T, ed *editortest.Editor, file string) {
			restrict(ed)
			ed.Turn("go", done())
			require.NoError(t, os.Remove(file))
			reopen(ed)
			ed.Turn("go", done())
		}},
		{name: "taken out of the file", inFile: unconfined, live: func(_ *testing.T, ed *editortest.Editor, _ string) {
			ed.Turn("go", done())
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			ed := editortest.Start(t, stage.Plan{Remotes: []stage.Remote{{ID: "devbox"}}})
			file := filepath.Join(ed.Home, "environments.toml")
			plain := testrig.ReadFile(t, file)
			testrig.WriteFile(t, file, plain+test.inFile)
			ed.Restart()
			test.live(t, ed, file)
			testrig.WriteFile(t, file, plain+test.inFileLater)

			reopen(ed)
			choose(ed, "devbox")
			assert.Equal(t, test.want, resume(ed).Settings.Environments[0].Config.SandboxMode)
		})
	}
}
