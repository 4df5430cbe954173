//go:build sandbox

package envs_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func startConfined(t *testing.T, env envs.Environment, text string, network sandbox.Reach) *watched {
	cmd := script(t, text)
	process, err := env.Start(testrig.Context(t), cmd, sandbox.Profile{Cwd: cmd.Cwd, Writable: []machine.Path{cmd.Cwd}, Network: network})
	require.NoError(t, err)
	return &watched{Process: process, t: t}
}

func TestSandboxSupportAndDenialCrossTheWire(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		support, err := env.Sandbox(testrig.Context(t), "")
		require.NoError(t, err)
		require.Equal(t, confine.Probe(""), support)

		w := startConfined(t, env, "touch inside && echo wrote && touch "+testrig.Dir(t, nil)+"/outside", sandbox.Offline)
		output, _ := w.finish()
		assert.Contains(t, output, "wrote")
		assert.Equal(t, &machine.Exit{Code: 1, SandboxDenied: true}, w.exit)

		_, err = env.Start(t.Context(), script(t, "true"), sandbox.Profile{Backend: sandbox.Seatbelt})
		assert.ErrorIs(t, err, sandbox.ErrUnavailable)
	})
}

func TestSandboxedTreeIsTerminatedGracefully(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		w := startConfined(t, env, `(setsid sh -c "trap 'echo bye; exit' TERM; echo ready; sleep 1000 & wait" &)`, sandbox.Offline)
		w.expect("ready")
		w.awaitExit()
		require.NoError(t, w.Terminate(t.Context()))
		w.requireResult("ready\nbye\n", 0)
	})
}

// testDials has a command ask for a host twice, and allows it the second time.
func testDials(t *testing.T, env envs.Environment) {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	defer host.Close()
	fetch := `curl -sf --noproxy '' ` + host.URL
	w := startConfined(t, env, fetch+" >/dev/null || "+fetch, sandbox.Proxied)
	for _, allow := range []bool{false, true} {
		event, err := w.Next(testrig.Context(t))
		require.NoError(t, err)
		require.NotNil(t, event.Dial, "%s", event.Data)
		assert.Equal(t, host.URL, fmt.Sprintf("%s://%s:%d", event.Dial.Protocol, event.Dial.Host, event.Dial.Port))
		require.NoError(t, w.AnswerDial(testrig.Context(t), event.Dial.ID, allow))
	}
	w.requireResult("reached", 0)
}

func TestSandboxDialWaitsForItsAnswer(t *testing.T) { eachOfOurs(t, testDials) }

func TestSandboxDialSurvivesACut(t *testing.T) {
	link, env := connectOver(t, patient)
	link.cutAt(`"process/dial"`)
	testDials(t, env)
	link.await(t, thread.Reconnecting)
}
