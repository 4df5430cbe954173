package local

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestSignalsReachACommandsHandlersInBubblewrapAndAfterIt(t *testing.T) {
	if support := confine.Probe(sandbox.Bubblewrap); support.Backend == "" {
		t.Skip(support.Caveat)
	}
	ctx, host := testrig.Context(t), New()
	defer host.Close()
	command := machine.Command{Argv: []string{"/bin/sh", "-c", "trap 'exit 7' INT TERM; echo ready; while :; do sleep 0.05; done"}, Cwd: "/"}
	for _, profile := range []sandbox.Profile{{Backend: sandbox.Bubblewrap}, sandbox.Unconfined()} {
		for _, signal := range []func(envs.Process, context.Context) error{envs.Process.Interrupt, envs.Process.Terminate} {
			process, err := host.Start(ctx, command, profile)
			require.NoError(t, err)
			event, err := process.Next(ctx)
			require.Equal(t, "ready\n", string(event.Data))
			require.NoError(t, signal(process, ctx))
			for err == nil && event.Exit == nil {
				event, err = process.Next(ctx)
			}
			require.NoError(t, err)
			assert.Equal(t, 7, event.Exit.Code)
		}
	}
}
