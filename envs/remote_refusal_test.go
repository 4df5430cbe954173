package envs

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/rpc"
)

type refusedLogin struct{}

func (refusedLogin) Error() string             { return "Permission denied" }
func (refusedLogin) RetryAfter() time.Duration { return 3 * time.Minute }

func TestARefusedLoginIsRepeatedRarelyUnlessTheMachineIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logins atomic.Int32
		r := newRemote(remoteOptions{ID: "devbox", Dial: func(context.Context) (rpc.Transport, error) {
			logins.Add(1)
			return nil, refusedLogin{}
		}})
		defer r.Close()
		time.Sleep(2 * time.Minute) // in the bubble's time
		assert.EqualValues(t, 1, logins.Load())

		_, err := r.Info(t.Context())
		assert.ErrorIs(t, err, refusedLogin{})
		synctest.Wait()
		assert.EqualValues(t, 2, logins.Load())
	})
}
