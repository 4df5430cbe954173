package session

import (
	"sync"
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
