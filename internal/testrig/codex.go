//go:build interop

package testrig

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Codex returns the path of the real Codex.
func Codex(tb testing.TB) string {
	tb.Helper()
	path := os.Getenv("AGENT_SIDECAR_TEST_CODEX")
	require.FileExists(tb, path, "run this test with `make test-interop`")
	return path
}

// CodexHome returns an empty folder for CODEX_HOME. It is not in the temporary
// folder, where Codex refuses to set up its sandbox helpers.
func CodexHome(tb testing.TB) string {
	tb.Helper()
	cache, err := os.UserCacheDir()
	require.NoError(tb, err)
	require.NoError(tb, os.MkdirAll(cache, 0o755))
	home, err := os.MkdirTemp(cache, "agent-sidecar-codex-")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(home) })
	return home
}
