package proof_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/local"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/envs/local/proof"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A fault changes what a back end is asked to do, as if it did something else.
type fault func(*machine.Command, *sandbox.Profile)

// leakyProxy lets through the connections that are refused.
type leakyProxy struct{ envs.Process }

func (p leakyProxy) AnswerDial(ctx context.Context, id string, _ bool) error {
	return p.Process.AnswerDial(ctx, id, true)
}

// failures returns the claims that do not hold.
func failures(t *testing.T, backend string, spoil fault, leaks bool) (claims []string) {
	if support := confine.Probe(backend); support.Backend == "" {
		t.Skip(support.Caveat)
	}
	host := local.New()
	defer host.Close()
	findings, err := proof.Try(testrig.Context(t), func(ctx context.Context, cmd machine.Command, profile sandbox.Profile) (envs.Process, error) {
		if spoil != nil {
			spoil(&cmd, &profile)
		}
		process, err := host.Start(ctx, cmd, profile)
		if leaks {
			process = leakyProxy{process}
		}
		return process, err
	}, backend)
	require.NoError(t, err)
	require.Len(t, findings, 9)
	for _, finding := range findings {
		if finding.Failure != "" {
			t.Log(finding)
			claims = append(claims, finding.Claim)
		}
	}
	return claims
}

func TestEachBackEndHolds(t *testing.T) {
	for _, backend := range []string{sandbox.Bubblewrap, sandbox.Landlock, sandbox.Seatbelt} {
		t.Run(backend, func(t *testing.T) { assert.Empty(t, failures(t, backend, nil, false)) })
	}
}

func TestEachCheckCanFail(t *testing.T) {
	spoiled := func(spoil fault) []string { return failures(t, sandbox.Bubblewrap, spoil, false) }
	assert.Equal(t, []string{
		"cannot write outside it", "cannot read a hidden file", "cannot send a packet past the proxy", "cannot reach your localhost", "cannot reach your Unix sockets",
	}, spoiled(func(_ *machine.Command, p *sandbox.Profile) { *p = sandbox.Unconfined() }))
	assert.Equal(t, []string{"can write in its workspace", "can use its own Unix socket"},
		spoiled(func(_ *machine.Command, p *sandbox.Profile) { p.Writable = nil }))
	assert.Equal(t, []string{"can use its own server on localhost"},
		spoiled(func(cmd *machine.Command, _ *sandbox.Profile) {
			if strings.HasSuffix(cmd.Argv[3], ":0") {
				cmd.Argv[3] = "127.0.0.1:no-such-port"
			}
		}))
	assert.Equal(t, []string{"cannot reach a host that you refuse"}, failures(t, sandbox.Bubblewrap, nil, true))
}

func TestASandboxThatRunsNothingProvesNothing(t *testing.T) {
	assert.Len(t, failures(t, "", func(cmd *machine.Command, _ *sandbox.Profile) { cmd.Argv = []string{"/bin/sh", "-c", "exit 1"} }, false), 9)
}
