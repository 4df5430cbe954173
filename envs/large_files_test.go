//go:build interop

package envs_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// This test has the tag because it is too slow under the race detector, and Codex's executor must pass it too.
func TestContractAFileAtTheLimitIsLargerThanAMessage(t *testing.T) {
	data := make([]byte, machine.MaxFileSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	largest := data[:machine.MaxFileSize]
	eachFileSystem(t, func(t *testing.T, env envs.Environment) {
		ctx, dir := testrig.Context(t), scratch(t, nil)
		changes := []machine.Change{{Path: dir + "/large", After: &machine.Content{Data: data}}, {Path: dir + "/small", After: text("small")}}
		require.ErrorIs(t, env.Files().Commit(ctx, changes, sandbox.Unconfined()), machine.ErrTooLarge)

		changes[0].After.Data = largest
		require.NoError(t, env.Files().Commit(ctx, changes, sandbox.Unconfined()))
		onDisk, err := os.ReadFile(string(dir) + "/large")
		require.NoError(t, err)
		require.True(t, bytes.Equal(largest, onDisk))

		files, err := env.Files().Read(ctx, []machine.Path{dir + "/large", dir + "/small"}, machine.MaxFileSize, sandbox.Unconfined())
		require.NoError(t, err)
		require.True(t, bytes.Equal(largest, files[0].Data))
		require.Equal(t, "small", string(files[1].Data))
	})
}
