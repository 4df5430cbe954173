//go:build sandbox

// Package confined tests the built binary with a real sandbox, through `make test-sandbox`.
package confined

import (
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// start sets the stage outside the temporary folder, which commands may write.
func start(t *testing.T, plan stage.Plan) *editortest.Editor {
	plan.Parent = "/var/tmp"
	plan.Env = append(plan.Env, "TMPDIR=/tmp")
	return editortest.Start(t, plan)
}

// onBoth runs a test on the local machine and on a remote one, which have the same files.
func onBoth(t *testing.T, plan stage.Plan, test func(t *testing.T, ed *editortest.Editor, id string)) {
	plan.Remotes = []stage.Remote{{ID: "devbox", Files: plan.Files}}
	for _, id := range []string{"local", "devbox"} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			test(t, start(t, plan), id)
		})
	}
}

// play runs a turn of one call, answers every question alike, and returns the
// questions and what the model was told.
func play(ed *editortest.Editor, call scripted.Reply, decision thread.Decision) (asked []*editortest.Approval, result string) {
	before := len(ed.State().Approvals)
	ed.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: decision} })
	ed.Turn("go", call, scripted.Say("done"))
	return ed.State().Approvals[before:], ed.LastRequest().LastResult()
}

func escalated(id, script string) scripted.Reply {
	return scripted.Use("exec_command", map[string]any{
		"cmd": script, "environment_id": id, "yield_time_ms": 30_000, "sandbox_permissions": "require_escalated", "justification": "It has to.",
	})
}
