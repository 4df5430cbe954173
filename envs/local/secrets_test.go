package local

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
	"agent-sidecar/internal/testrig"
)

func TestASearchReadsAThousandSecretFilesAndRefusesMore(t *testing.T) {
	const last = "made-up-value-of-the-last"
	root := testrig.Dir(t, map[string]string{".env": "", "deeper/down/.env": "API_KEY=" + last})
	addFile := func(n int) { require.NoError(t, os.Link(root+"/.env", fmt.Sprint(root, "/.env.", n))) }
	search := func(profile sandbox.Profile) ([]secret.Value, error) {
		paths := new(secretFileFinder).below(t.Context(), machine.Path(root), envs.FullSearch)
		return envs.ReadSecrets(t.Context(), New().files, paths, profile)
	}
	findsLast := func(profile sandbox.Profile) bool {
		found, err := search(profile)
		require.NoError(t, err)
		return slices.ContainsFunc(found, func(value secret.Value) bool { return value.Text == last })
	}
	for n := 3; n <= 1000; n++ {
		addFile(n)
	}
	assert.True(t, findsLast(sandbox.Unconfined()))
	addFile(1001)
	_, err := search(sandbox.Unconfined())
	require.ErrorContains(t, err, "over 1,000 secret files, such as "+root+"/deeper/down/.env")
	assert.True(t, findsLast(sandbox.Profile{DenyRead: []string{root + "/.env.1001"}}))
}

// BenchmarkQuickSearch is what each step costs, and each command that prints.
func BenchmarkQuickSearch(b *testing.B) {
	root, old := b.TempDir(), time.Now().Add(-time.Hour)
	var dotenv []byte
	for i := range 100 {
		dir := filepath.Join(root, fmt.Sprint("package", i))
		require.NoError(b, os.Mkdir(dir, 0o700))
		require.NoError(b, os.Chtimes(dir, old, old))
	}
	for i := range 10 {
		dotenv = fmt.Appendf(dotenv, "PORT_%d=8080\nHOST_%[1]d=db.internal\nDB_PASSWORD_%[1]d=made-up-value-%[1]d\n", i)
	}
	require.NoError(b, os.WriteFile(filepath.Join(root, ".env"), dotenv, 0o600))
	require.NoError(b, os.Chtimes(root, old, old))
	local, search := New(), envs.SecretSearch{Roots: []machine.Path{machine.Path(root)}, Folders: envs.QuickSearch}
	for b.Loop() {
		found, err := local.Secrets(b.Context(), search, sandbox.Profile{Cwd: search.Roots[0], Writable: search.Roots})
		require.NoError(b, err)
		require.NotEmpty(b, found)
	}
}
