package envs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestASearchPathLeavesOutTheRepositoryAroundAWorkspace(t *testing.T) {
	eachOfOurs(t, func(t *testing.T, env envs.Environment) {
		dir := testrig.Dir(t, map[string]string{"repo/.git/HEAD": "", "repo/app/a": "", "repo/.venv/bin/a": "", "tools/a": ""})
		searchPath := dir + "/repo/.venv/bin:" + dir + "/tools"
		kept, err := envs.SearchPathOutside(testrig.Context(t), env, searchPath, []machine.Path{machine.Path(dir + "/repo/app")})
		require.NoError(t, err)
		assert.Equal(t, dir+"/tools", kept)
	})
}
