//go:build sandbox || interop

package envs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestContractSandboxGuardsHome(t *testing.T) {
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		home, link := linkedHome(t)
		for cwd, namedHome := range map[machine.Path]machine.Path{home: link, link: home} {
			cmd := script(t, "cat .ssh/id .netrc .aws/credentials .npmrc; touch .bashrc")
			cmd.Cwd = cwd
			profile := sandbox.New(sandbox.Options{Mode: sandbox.WorkspaceWrite, Cwd: cwd}, machine.Info{Home: namedHome})
			process, err := env.Start(testrig.Context(t), cmd, profile)
			require.NoError(t, err)
			output, _ := (&watched{Process: process, t: t}).finish()
			assert.Contains(t, output, "needed")
			assert.NotContains(t, output, "secret")
			assert.NoFileExists(t, string(home)+"/.bashrc")
		}
	})
}
