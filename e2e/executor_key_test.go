package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

func TestARelayedExecutorIsPinnedAtFirstUse(t *testing.T) {
	t.Parallel()
	files, far, other := rendezvousFiles(t), testrig.Dir(t, nil), testrig.Dir(t, nil)
	url := startRendezvous(t, files, "http://127.0.0.1:0").line()
	executor, firstPin := dialOut(t, far, files, url)
	ed := editortest.Start(t, farEntry("rendezvous = %q\nauth_bearer_token = %q", url, clientToken))
	workOn(t, ed, "far", far)

	executor.stop(syscall.SIGTERM)
	executor, pin := dialOut(t, far, files, url)
	require.Equal(t, firstPin, pin, "an executor keeps its key unasked")
	require.Equal(t, 0, finish(t, program(t, ed.Stage, "env", "check", "far")).status)

	executor.stop(syscall.SIGTERM)
	_, pin = dialOut(t, other, files, url)
	trust := "env trust far " + strings.Split(pin, `"`)[1]
	ed.Await(editortest.Heard(func(e thread.EnvironmentChanged) bool { return strings.Contains(e.Error, "key has changed") }))
	check := finish(t, program(t, ed.Stage, "env", "check", "far"))
	assert.Equal(t, 1, check.status, "another process remembers it too")
	assert.Contains(t, check.stdout, trust)

	assert.Equal(t, 1, finish(t, program(t, ed.Stage, "env", "trust", "far", "SHA256:short")).status)
	require.Equal(t, 0, finish(t, program(t, ed.Stage, strings.Fields(trust)...)).status)
	ed.Await(editortest.EnvironmentIs("far", thread.Ready))
	workOn(t, ed, "far", other)
}

func TestAConfiguredKeyDecidesAlone(t *testing.T) {
	t.Parallel()
	files := rendezvousFiles(t)
	url := startRendezvous(t, files, "http://127.0.0.1:0").line()
	const entry = "rendezvous = %q\nauth_bearer_token = %q\n%s"
	executor, pin := dialOut(t, testrig.Dir(t, nil), files, url)
	pinned := editortest.SetStage(t, farEntry(entry, url, clientToken, pin))
	unpinned := editortest.SetStage(t, farEntry(entry, url, clientToken, "executor_public_key = 'any'"))
	require.Equal(t, 0, finish(t, program(t, unpinned, "env", "check", "far")).status)

	executor.stop(syscall.SIGTERM)
	dialOut(t, testrig.Dir(t, nil), files, url)
	assert.Equal(t, 0, finish(t, program(t, unpinned, "env", "check", "far")).status)
	assert.Contains(t, finish(t, program(t, pinned, "env", "check", "far")).stdout, "not the pinned")
}
