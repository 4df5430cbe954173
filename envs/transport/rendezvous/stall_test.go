package rendezvous

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous/noise"
)

// A pipeNetwork is a listener in memory, so that time-outs can pass in a bubble's time.
type pipeNetwork struct {
	net.Listener
	ctx   context.Context
	conns chan net.Conn
}

func (n pipeNetwork) Accept() (net.Conn, error) {
	select {
	case conn := <-n.conns:
		return conn, nil
	case <-n.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (pipeNetwork) Close() error { return nil }

func (n pipeNetwork) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case n.conns <- far:
		return near, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// inBubble runs a test on a rig that has no executor yet, behind a public URL.
func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		network := pipeNetwork{ctx: t.Context(), conns: make(chan net.Conn)}
		server := NewServer(testGrants(), "http://localhost/behind/", slog.New(slog.DiscardHandler))
		go func() { _ = transport.ServeHTTP(t.Context(), network, http.StripPrefix("/behind", server)) }()
		identity, err := noise.NewIdentity(noise.NewSeed())
		require.NoError(t, err)
		test(t, &rig{
			t: t, ctx: t.Context(), url: "http://localhost/behind", identity: identity, ended: make(chan error, 64),
			client: &http.Client{Transport: &http.Transport{DialContext: network.dial, DisableKeepAlives: true}},
		})
	})
}

func TestAClientThatStopsReadingIsCutOffAndTheOthersGoOn(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.runExecutor("executor"))
		deaf, other := r.dial(), r.dial()
		require.NoError(t, deaf.WriteMessages([]byte(strings.Repeat("x", 4<<20))))
		synctest.Wait()

		began := time.Now()
		echoes(t, other, "still here")
		assert.LessOrEqual(t, time.Since(began), stallLimit)
		_, err := deaf.ReadMessage()
		assert.Error(t, err)
	})
}

func TestAQuietConnectionLasts(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.runExecutor("executor"))
		c := r.dial()
		time.Sleep(time.Hour)
		echoes(t, c, "still here")
	})
}

func TestAnExecutorThatNoLongerAnswersIsReplaced(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		registry := r.registry("executor", "a")
		intro, err := registry.introduce(r.ctx, "register", registerRequest{securityProfile, r.identity.Public()})
		require.NoError(t, err)
		mute, err := registry.dial(r.ctx, intro.URL, nil)
		require.NoError(t, err)
		defer mute.CloseNow() //nolint:errcheck // the relay has closed it

		_ = r.runExecutor("executor") // its first attempt ends before the other's time is up
		time.Sleep(time.Minute)
		echoes(t, r.dial(), "served by the new one")
	})
}
