package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/session/model/scripted"
)

func TestARunThatSpentItsBudgetCanBeRetried(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: askNever})
	set.Model.Play(editortest.Exec("local", "true"), scripted.Say("the answer"))

	spent := finish(t, program(t, set, "run", "--max-steps", "1", "go"))
	assert.Equal(t, 1, spent.status)
	assert.Contains(t, spent.stderr, "budget of 1 steps")
	assert.Contains(t, spent.stderr, "To retry: agent-sidecar run --retry")

	retried := finish(t, program(t, set, "run", "--retry"))
	assert.Equal(t, "the answer\n", retried.stdout, retried.stderr)

	assert.Contains(t, finish(t, program(t, set, "run", "--retry")).stderr, "nothing to retry")
}

func TestARunSaysWhatItAndItsThreadCost(t *testing.T) {
	set := editortest.SetStage(t, stage.Plan{Config: `models."*".price = { input = 1e-9, output = 1e6 }`})
	set.Model.Play(scripted.Say("ok"), scripted.Say("ok"))
	assert.Contains(t, finish(t, program(t, set, "run", "go")).stderr, " out · $1.00 · thread")
	assert.Contains(t, finish(t, program(t, set, "run", "--resume", "last", "go")).stderr, " out · $1.00 ($2.00 in all)")
}
