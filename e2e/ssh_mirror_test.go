//go:build ssh && linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

// The editor answers no approval, so one would fail the turn.
func TestSSHEditHereBuildThereAndBringTheLibraryBack(t *testing.T) {
	host := startSSHHost(t, "bash")
	ed := editortest.Join(t, host.Stage, nil)
	ed.Write(".gitignore", "build/\n")
	ed.Write("AGENTS.md", "Build with build.sh.\n")
	ed.Write("lib.c", "int answer = 41;\n")
	ed.Write("build.sh", `mkdir -p build && echo "built on $HARNESS_MACHINE from $(cat lib.c)" >build/libanswer.a`)
	mirror := host.home + "/mirrors/app"
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{
		{EnvironmentID: thread.LocalID}, {EnvironmentID: "far", Cwd: machine.Path(mirror), Mirror: true},
	}})

	editAndBuild := editortest.Patch(thread.LocalID, "*** Update File: lib.c\n-int answer = 41;\n+int answer = 42;\n")
	editAndBuild.Calls = append(editAndBuild.Calls, editortest.Exec("far", "sh build.sh").Calls...)
	turn := ed.Turn("edit here, build on devbox, bring the library back",
		editAndBuild,
		scripted.Use("copy_files", map[string]any{"source": "far:build/libanswer.a", "destination": "local:build/libanswer.a"}),
		scripted.Say("done"))

	assert.Equal(t, "built on far from int answer = 42;\n", ed.Read("build/libanswer.a"), fmt.Sprint(ed.LastRequest().Results()))
	assert.Equal(t, "int answer = 42;\n", testrig.ReadFile(t, mirror+"/lib.c"))
	assert.Len(t, host.Model.Requests(), 3)
	assert.True(t, editortest.Items(turn, thread.CommandRun)[0].Command.Sandboxed)
}
