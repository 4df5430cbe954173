//go:build sandbox

package confined

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestACommandReadsTheUsersCacheButCannotChangeIt(t *testing.T) {
	onBoth(t, stage.Plan{Files: stage.Files{"go.mod": "module tiny\n"}, Env: []string{"GOMODCACHE=", "GOPATH="}}, func(t *testing.T, ed *editortest.Editor, id string) {
		const archive = "/cache/download/dep/@v/v1.0.0.zip"
		theirs := ed.Root + "/user/" + id + "/go/pkg/mod" + archive
		testrig.WriteFile(t, theirs, "original")
		_, result := play(ed, editortest.Exec(id, "f=$GOMODCACHE"+archive+"; env cat $f; echo changed > $f; echo changed > "+theirs), thread.Decline)
		assert.Contains(t, result, "original")
		assert.Equal(t, "original", testrig.ReadFile(t, theirs))
	})
}

func TestQuittingHandsNodeModulesBackToTheUsersPnpm(t *testing.T) {
	const record = "node_modules/.modules.yaml"
	ed := start(t, stage.Plan{Files: stage.Files{"pnpm-lock.yaml": "", record: `storeDir: "/theirs/v10"`}})
	play(ed, scripted.Use("exec_command", map[string]any{"cmd": "sh", "tty": true, "yield_time_ms": 250}), thread.Decline)
	assert.Contains(t, ed.Read(record), "agent-sidecar-builds")
	ed.Quit()
	assert.Equal(t, `storeDir: "/theirs/v10"`, ed.Read(record))
}
