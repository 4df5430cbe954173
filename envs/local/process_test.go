package local

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func TestAnExitCarriesTheCommandsChangesButNoCommit(t *testing.T) {
	t.Setenv("AGENT_SIDECAR_HOME", t.TempDir())
	here, other, dir := New(), New(), sandbox.FollowLinks(machine.Path(t.TempDir()))
	t.Cleanup(func() { assert.NoError(t, here.Close()) })
	p, err := here.Start(t.Context(), machine.Command{
		Argv: []string{"/bin/sh", "-c", "read -r line; printf new >made"}, Cwd: dir, PipeStdin: true,
		Watch: &machine.Watch{Owner: "thread", Roots: []machine.Path{dir}},
	}, sandbox.Unconfined())
	require.NoError(t, err)
	patch := []machine.Change{{Path: dir + "/patched", After: &machine.Content{Data: []byte("text")}}}
	require.NoError(t, other.Files().Commit(t.Context(), patch, sandbox.Unconfined()))
	require.NoError(t, p.CloseStdin(t.Context()))

	var event machine.Event
	for event.Exit == nil {
		event, err = p.Next(t.Context())
		require.NoError(t, err)
	}
	changes := event.Exit.Checkpoint.Changes
	require.Len(t, changes, 1)
	assert.Equal(t, dir+"/made", changes[0].Path)
	assert.Equal(t, "new", string(changes[0].After.Data))
}
