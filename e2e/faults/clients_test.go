//go:build faults

package faults

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/client"
	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// The clients of one turn die at random, before or just after they answer. One that only watches stays to the end.
func TestClientsAreKilled(t *testing.T) {
	const seedsPerTrial, steps = 6, 6
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed += seedsPerTrial {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			set := editortest.SetStage(t, stage.Plan{Config: "approval_policy = 'untrusted'\nsandbox_mode = 'danger-full-access'", Files: stage.Files{"ran": ""}})
			join := func() *editortest.Editor {
				return editortest.JoinWith(t, set, func(options *client.Options) { options.StayBehind = true })
			}
			wanted, accepted := "", map[string]bool{}
			for step := range steps {
				script := fmt.Sprintf("echo %d >> ran; seq 2000", step)
				reply := editortest.Exec("", script)
				reply.Text, reply.Rate = strings.SplitAfter(strings.Repeat("word ", 30), " "), 2000
				set.Model.Play(reply)
				if accepted[script] = random.IntN(4) > 0; accepted[script] {
					wanted += fmt.Sprintln(step)
				}
			}
			set.Model.Play(editortest.Exec("", "touch last"), scripted.Say("done"))

			owner := join()
			owner.Prompt("go")
			var watcher *editortest.Editor
			ed := owner
			question := ed.NextApproval()
			for question.Command != "touch last" {
				answers := random.IntN(4) > 0
				if answers && accepted[question.Command] {
					question.Accept()
				} else if answers {
					question.Decline()
				}
				if answers && random.IntN(4) > 0 { // or the answer races the death
					ed.Await(editortest.Heard(func(e thread.ApprovalResolved) bool { return e.ApprovalID == question.ID }))
				}
				switch {
				case random.IntN(3) == 0:
					ed.Quit()
				case ed == owner:
					ed.Crash()
				default:
					ed.Kill()
				}
				if watcher == nil && random.IntN(3) == 0 {
					watcher = join()
					watcher.Resume(owner.ThreadID)
				}
				ed = join()
				ed.Resume(owner.ThreadID)
				question = ed.NextApproval()
			}
			question.Accept()

			turn := ed.Await(editortest.Heard[thread.TurnCompleted](nil)).Turn()
			assert.Equal(t, thread.Completed, turn.Status)
			assert.Equal(t, wanted, ed.Read("ran"))
			assert.Equal(t, editortest.Call(ed, wire.ThreadRead, wire.ThreadReadParams{ThreadID: ed.ThreadID}).Turns[0].Items, turn.Items)
			if watcher != nil {
				assert.Equal(t, turn, watcher.Await(editortest.Heard[thread.TurnCompleted](nil)).Turn())
				watcher.Kill()
			}
			ed.Kill()
			testrig.AwaitDeath(t, owner.Client.Pid())
		})
	}
}
