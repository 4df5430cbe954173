package remote

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	launch "agent-sidecar/envs/transport"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

type refusedLogin struct{}

func (refusedLogin) Error() string             { return "Permission denied" }
func (refusedLogin) RetryAfter() time.Duration { return 3 * time.Minute }

func TestARefusedLoginIsRepeatedRarelyUnlessTheMachineIsWanted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logins atomic.Int32
		r := Connect(Options{ID: "devbox", Dial: func(context.Context) (rpc.Transport, error) {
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

func launching(t *testing.T, script string, onStatus func(envs.Status)) *Machine {
	r := Connect(Options{ID: "devbox", InitializeTimeout: time.Hour, OnStatus: onStatus, Dial: func(context.Context) (rpc.Transport, error) {
		return launch.Program{Name: "/bin/sh", Args: []string{"-c", script}}.Dial()
	}})
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	return r
}

func TestALoginThatALauncherReportsRefusedIsRepeatedRarelyToo(t *testing.T) {
	t.Parallel()
	_, err := launching(t, "echo 'Permission denied (publickey).' >&2; exit 255", nil).Info(testrig.Context(t))
	assert.ErrorContains(t, err, "Fix: ssh must log in")
	assert.Equal(t, 3*time.Minute, retryAfter(err))
}

func TestALinkThatHadWorkedIsGivenNoFix(t *testing.T) {
	t.Parallel()
	statuses := make(chan envs.Status, 100)
	// It answers with the id that it was asked by, and waits for "initialized".
	launching(t, `head -n 1 | sed 's|.*\("id":[0-9]*\).*|{\1,"result":{"sessionId":"s","environmentInfo":{"shell":{"path":"/bin/sh"}}}}|'
		read -r line; echo 'Connection timed out' >&2; exit 255`, func(status envs.Status) { statuses <- status })
	require.Equal(t, envs.Status{State: thread.Ready}, <-statuses)
	assert.EqualError(t, (<-statuses).Err, "sh ended (exit status 255): Connection timed out")
}
