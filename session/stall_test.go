package session

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func TestAWaitForAStalledMachineOrItsProcessIsCutShort(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.startWithBox()
	box, _ := r.session.version().Manager.Environment("box")
	process, err := box.Start(r.ctx, machine.Command{Argv: []string{"/bin/cat"}, Cwd: "/", PipeStdin: true}, sandbox.Unconfined())
	require.NoError(t, err)
	r.stallBox()

	for _, subject := range []envs.StallWatcher{box, process} {
		ctx, cancel := envs.UntilStall(r.ctx, subject, 10*time.Second, usualPatience.slack)
		<-ctx.Done()
		assert.ErrorIs(t, ctx.Err(), context.Canceled, "%T", subject)
		cancel()
	}
}

func TestAListingOfSkillsNamesAStalledMachine(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.startWithBox()
	r.stallBox()

	_, _, warnings := r.session.Skills(r.ctx)
	assert.Equal(t, []string{"On box, skills could not be read: it did not answer in time"}, warnings)
}

func TestAnInterruptReachesAStalledMachineOnceItAnswers(t *testing.T) {
	r := newRig(t, unconfined, nil)
	r.startWithBox()
	id := r.prompt("work", shell("box", "echo tree: $$.; exec "+forever))
	pids := r.awaitPIDs("tree")
	thaw := r.stallBox()
	r.session.Interrupt()

	assert.Equal(t, thread.Interrupted, r.awaitEnd(id).Status)
	next := r.turn("here then", shell("local", "echo alive"), done())
	assert.Contains(t, next.LastResult(), "alive")
	assert.Contains(t, next.Text(), "Session ID 1 may run on until box answers again")
	thaw()
	testrig.AwaitDeath(t, pids...)
}
