package guard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestNothingIsLostWhereverTheStateFolderIs(t *testing.T) {
	otherDisk, err := os.MkdirTemp("/dev/shm", "aside") //nolint:usetesting // it must be on another disk
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(otherDisk)) })
	for parent, private := range map[string]bool{t.TempDir(): true, otherDisk: true, "": false} {
		path := machine.Path(testrig.Dir(t, map[string]string{".exrc": "new"})).Resolve(".exrc")
		kept, err := (&keeper{parent: parent}).setAside(path, version{}, &version{mode: 0o644, data: []byte("old"), whole: true})
		require.NoError(t, err)
		assert.Equal(t, private, kept.private, parent)
		assert.Equal(t, "new", testrig.ReadFile(t, string(kept.at)))
		assert.Equal(t, "old", testrig.ReadFile(t, string(path)))

		require.NoError(t, kept.putBack(path))
		assert.Equal(t, "new", testrig.ReadFile(t, string(path)))
		assert.NoFileExists(t, string(kept.at))
	}
}

func TestNothingIsMovedThroughALink(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"outside/.exrc": "mine"})
	testrig.Symlink(t, "outside", dir+"/swapped")
	_, err := (&keeper{parent: t.TempDir()}).setAside(machine.Path(dir+"/swapped/.exrc"), version{}, nil)
	require.Error(t, err)
	assert.FileExists(t, dir+"/outside/.exrc")
}
