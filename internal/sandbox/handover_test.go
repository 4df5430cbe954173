package sandbox

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
)

func TestAStoredProfileComesBackWhole(t *testing.T) {
	info := machine.Info{Home: "/home/dev", TempDirs: []machine.Path{"/tmp"}}
	for _, profile := range []Profile{{}, Unconfined(), New(Options{Mode: WorkspaceWrite, Cwd: "/src/odd \xff", DenyRead: []string{"/x/*"}, Backend: Landlock}, info)} {
		data, err := json.Marshal(Stored{profile})
		require.NoError(t, err)
		var back Stored
		require.NoError(t, json.Unmarshal(data, &back))
		assert.Equal(t, profile, back.Profile)
	}
}
