package session

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/session/model/scripted"
)

func TestAResumeCannotFailADelete(t *testing.T) {
	t.Parallel()
	r := newRig(t, unconfined, nil)
	r.turn("go", scripted.Say("done"))
	for range 10 {
		fork, err := r.host.Fork(r.session.ID(), "")
		require.NoError(t, err)
		var resuming sync.WaitGroup
		resuming.Go(func() {
			<-fork.ctx.Done() // the delete has begun to close it
			_, err := r.host.Resume(fork.ID())
			assert.True(t, isNotFound(err), err)
		})
		assert.NoError(t, r.host.Delete(fork.ID()))
		resuming.Wait()
	}
}

func TestAnotherSidecarCannotTakeAThreadThatIsBeingDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, unconfined, nil)
	r.turn("go", scripted.Say("done"))
	for range 10 {
		fork, err := r.host.Fork(r.session.ID(), "")
		require.NoError(t, err)
		dir, err := r.host.store.Dir(fork.ID())
		require.NoError(t, err)
		log, err := os.Open(dir + "/log.jsonl")
		require.NoError(t, err)
		var taking sync.WaitGroup
		taking.Go(func() {
			defer log.Close()
			assert.NoError(t, syscall.Flock(int(log.Fd()), syscall.LOCK_EX))
			assert.NoDirExists(t, dir, "it is gone before its lock is free")
		})
		assert.NoError(t, r.host.Delete(fork.ID()))
		taking.Wait()
	}
}
