// Package testrig holds what the tests of several packages share.
package testrig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// Patience bounds every wait for a condition. It only turns a hang into a failure.
const Patience = 90 * time.Second

// binaryVariable names a ready-built agent-sidecar, so that `make test` links it once.
const binaryVariable = "AGENT_SIDECAR_TEST_BINARY"

var buildDir string

// Main runs a package's tests and fails them if a goroutine is left.
func Main(m *testing.M, options ...goleak.Option) {
	state := filepath.Join(os.TempDir(), fmt.Sprint("agent-sidecar-state-", os.Getpid()))
	_ = os.Setenv("XDG_STATE_HOME", state) // keeps the journals of edits out of the user's own
	// Started in a shell's background, we would pass an ignored SIGINT on to every child.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	goleak.VerifyTestMain(m, append(options, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(state)
		_ = os.RemoveAll(buildDir)
		os.Exit(code)
	}))...)
}

// Binary returns the path of the real agent-sidecar.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	require.NoError(tb, err)
	return path
}

var build = sync.OnceValues(func() (path string, err error) {
	if path = os.Getenv(binaryVariable); path != "" {
		return path, nil
	}
	if buildDir, err = os.MkdirTemp("", "agent-sidecar-build-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "agent-sidecar")
	cmd := exec.CommandContext(context.Background(), "go", "build", "-ldflags=-s -w", "-o", path, "agent-sidecar/cmd/agent-sidecar")
	cmd.Env = startEnv // tests move HOME, and with it the build cache
	cmd.Dir = startDir
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

var (
	startEnv    = os.Environ()
	startDir, _ = os.Getwd()
)

// Context ends with the test, or once Patience has run out.
func Context(tb testing.TB) context.Context {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	tb.Cleanup(cancel)
	return ctx
}

// Eventually waits for a condition that nothing announces, such as a process's death.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	require.Eventually(tb, holds, Patience, 5*time.Millisecond, "waiting for %s", what)
}

// Dir returns a scratch folder that holds the given files. Its path has no
// links in it and is short enough for a Unix socket.
func Dir(tb testing.TB, files map[string]string) string {
	tb.Helper()
	dir, err := os.MkdirTemp("", "as-")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	resolved, err := filepath.EvalSymlinks(dir)
	require.NoError(tb, err)
	for name, text := range files {
		WriteFile(tb, filepath.Join(resolved, name), text)
	}
	return resolved
}

// WriteFile writes a file and the folders above it.
func WriteFile(tb testing.TB, path, text string) {
	tb.Helper()
	require.NoError(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o644))
}

// ReadFile returns a file's text.
func ReadFile(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(data)
}
