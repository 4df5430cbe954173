// Package edits tests, through the built binary, how the agent's edits reach files and buffers.
package edits

import (
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

const (
	unconfined = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"
	asking     = "approval_policy = 'untrusted'\n"
)

type args = map[string]any

var (
	patch = editortest.Patch
	done  = scripted.Say("done")
)

func start(t *testing.T, plan stage.Plan) *editortest.Editor {
	t.Parallel()
	return editortest.Start(t, plan)
}

// result plays a turn of one call, and returns what the model was told.
func result(ed *editortest.Editor, call scripted.Reply) string {
	ed.Turn("go", call, done)
	return ed.LastRequest().LastResult()
}

func devbox(files stage.Files) []stage.Remote { return []stage.Remote{{ID: "devbox", Files: files}} }
