package hostfs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/transfer"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

// A million files take too long to make, so the list is nearly full before the folder is read.
func TestTheLimitOfEntriesInACopy(t *testing.T) {
	root, entries := testrig.Dir(t, map[string]string{"a": "", "folder/b": ""}), make([]transfer.Entry, 1_000_000)
	const inRoot = 4 // with the root itself
	for total, want := range map[int]error{1_000_000: nil, 1_000_001: transfer.ErrTooMany} {
		clear(entries[len(entries)-inRoot:])
		l := lister{New("").Access(sandbox.Unconfined(), true), transfer.Listing{Root: machine.Path(root), Entries: entries[:total-inRoot]}}
		require.NoError(t, l.add(transfer.Top))
		require.ErrorIs(t, l.addAll(), want)
		require.Equal(t, 1_000_000, len(l.Entries)) //nolint:testifylint // Len would print them all
	}
}
