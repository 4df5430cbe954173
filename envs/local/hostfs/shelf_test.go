package hostfs

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func settle(t *testing.T, shelfID, root string) machine.Swap {
	t.Helper()
	swaps, err := New("").Access(sandbox.Unconfined(), true).Settle(shelfID, machine.Path(root), []transfer.Name{transfer.Top})
	require.NoError(t, err)
	return swaps[0]
}

func TestASwapCrossesDisksAndCanBeRepeated(t *testing.T) {
	state, err := os.MkdirTemp("/dev/shm", "shelf")
	if err != nil {
		t.Skip("no second disk:", err)
	}
	t.Cleanup(func() { _ = removeAll(machine.Path(state)) })
	t.Setenv("AGENT_SIDECAR_HOME", state)
	root := testrig.Dir(t, map[string]string{"copy/locked/f": "f"}) + "/copy"
	require.NoError(t, os.Symlink("/nowhere", root+"/link"))
	require.NoError(t, os.Chmod(root+"/locked", 0o555))
	t.Cleanup(func() { _ = removeAll(machine.Path(root)) })

	redo := settle(t, "one", root)
	for range 2 {
		require.NoError(t, swap(machine.Path(root), machine.Swap{Shelf: "one", From: redo.To}, sandbox.Unconfined()))
		assert.NoDirExists(t, root)
	}
	for range 2 {
		require.NoError(t, swap(machine.Path(root), redo, sandbox.Unconfined()))
		assert.Equal(t, redo, settle(t, "one", root))
	}
	assert.Equal(t, "f", testrig.ReadFile(t, root+"/locked/f"))
}

func TestACopyStaysOnceWhatItReplacedHasExpired(t *testing.T) {
	t.Setenv("AGENT_SIDECAR_HOME", testrig.Dir(t, nil))
	dir := testrig.Dir(t, map[string]string{"lib": "old", "staged": "new"})
	s, err := findShelf("one")
	require.NoError(t, err)
	require.NoError(t, s.keep(machine.Path(dir+"/lib")))
	require.NoError(t, os.Rename(dir+"/staged", dir+"/lib"))
	made := settle(t, "one", dir+"/lib")
	require.NoError(t, os.Chtimes(string(s), time.Time{}, time.Now().Add(-shelfLifetime-time.Hour)))
	settle(t, "two", dir+"/lib")

	require.ErrorIs(t, swap(machine.Path(dir+"/lib"), machine.Swap{Shelf: "one", From: made.To, To: made.From}, sandbox.Unconfined()), errNotShelved)
	assert.Equal(t, "new", testrig.ReadFile(t, dir+"/lib"))
}
