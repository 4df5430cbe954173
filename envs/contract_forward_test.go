package envs_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/forward"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

type forwarded struct {
	*forward.Forward
	url      string
	warnings chan error
}

// eachDirection forwards a port of the test's, whose machine is both ends.
var eachDirection = map[string]func(envs.Environment, uint16, forward.Options) (*forward.Forward, error){
	"forward": func(env envs.Environment, port uint16, options forward.Options) (*forward.Forward, error) {
		return forward.Open(env, forward.Target{Port: port, Side: forward.Outside}, options)
	},
	"reverse": func(env envs.Environment, port uint16, options forward.Options) (*forward.Forward, error) {
		return forward.Reverse(context.Background(), env, port, sandbox.Unconfined(), options)
	},
}

func forwardTo(t *testing.T, direction string, env envs.Environment, port int) forwarded {
	warnings := make(chan error, 100)
	f, err := eachDirection[direction](env, uint16(port), forward.Options{Listen: uint16(testrig.FreePort()), Warn: func(err error) { warnings <- err }})
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return forwarded{f, fmt.Sprint("http://127.0.0.1:", f.Port), warnings}
}

func TestForwardsCarryUpgradesAndHalfCloses(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		for direction := range eachDirection {
			f := forwardTo(t, direction, env, testrig.Serve(t, "127.0.0.1", "a"))
			assert.Equal(t, testrig.Page+"a", testrig.Fetch(t, f.url))
			testrig.RequireEcho(t, f.url)

			idle := testrig.Upgrade(t, f.url)
			f.Close()
			_, err := io.ReadAll(idle)
			require.ErrorIs(t, err, syscall.ECONNRESET, direction)
			testrig.Eventually(t, "the port to close", func() bool { return strings.Contains(testrig.Fetch(t, f.url), "refused") })
			assert.Empty(t, f.warnings)
		}
	})
}

func TestAForwardSaysThatNothingListens(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		for direction := range eachDirection {
			port := testrig.FreePort()
			f := forwardTo(t, direction, env, port)
			assert.NotContains(t, testrig.Fetch(t, f.url), testrig.Page)
			assert.Regexp(t, fmt.Sprint("nothing (listens|answers) on port ", port), <-f.warnings)
		}
	})
}

func TestAForwardIntoTheSandboxNeverLeadsOutside(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		target := forward.Target{Port: uint16(testrig.Serve(t, "127.0.0.1", "unconfined")), Side: forward.Inside}
		stream, err := env.OpenStream(testrig.Context(t), forward.DialStream, target, sandbox.Unconfined())
		require.NoError(t, err)
		defer stream.Close()
		_, err = io.ReadAll(stream)
		require.ErrorContains(t, err, fmt.Sprintf("nothing listens on port %d in the sandbox", target.Port))
	})
}

func TestATakenPortIsRefusedOrReplaced(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		port := uint16(testrig.Serve(t, "127.0.0.1", "a"))
		for _, open := range eachDirection {
			_, err := open(env, port, forward.Options{Listen: port, Exact: true})
			require.ErrorContains(t, err, "it is in use")
			f, err := open(env, port, forward.Options{Listen: port})
			require.NoError(t, err)
			assert.NotEqual(t, port, f.Port)
			f.Close()
		}
	})
}

func TestLocateConnectsToNothing(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		listener, err := forward.Listen(0, true)
		require.NoError(t, err)
		defer listener.Close()
		server, err := forward.Locate(testrig.Context(t), env, forward.PortOf(listener), sandbox.Unconfined())
		require.NoError(t, err)
		assert.Equal(t, forward.Server{Side: forward.Outside, Listening: true, Direct: true}, server)

		ours, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		defer ours.Close()
		first, err := listener.Accept()
		require.NoError(t, err)
		defer first.Close()
		assert.Equal(t, ours.LocalAddr().String(), first.RemoteAddr().String())
	})
}

func TestForwardsDoNotChain(t *testing.T) {
	env := ourEnvironments["local"](t)
	entrance := forwardTo(t, "forward", env, testrig.Serve(t, "127.0.0.1", "a"))
	_, err := eachDirection["reverse"](env, entrance.Port, forward.Options{})
	require.ErrorContains(t, err, "is itself forwarded")

	shared := testrig.FreePort()
	forwardTo(t, "reverse", env, shared)
	_, err = forward.Open(env, forward.Target{Port: entrance.Port}, forward.Options{Listen: uint16(shared), Exact: true})
	require.ErrorIs(t, err, forward.ErrTaken)
}

func TestForwardsSurviveABrokenLink(t *testing.T) {
	for direction := range eachDirection {
		t.Run(direction, func(t *testing.T) {
			link, env := connectOver(t, patient)
			f := forwardTo(t, direction, env, testrig.Serve(t, "127.0.0.1", "a"))
			open := testrig.Upgrade(t, f.url)
			link.cut()
			link.await(t, thread.Reconnecting)
			_, err := io.ReadAll(open)
			require.ErrorIs(t, err, syscall.ECONNRESET, "a cut answer must not look whole")
			testrig.Eventually(t, "the "+direction+" to work again", func() bool { return testrig.Fetch(t, f.url) == testrig.Page+"a" })
		})
	}
}
