package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestApplyPatch(t *testing.T) {
	const update = "*** Update File: f\n-a\n+A\n*** Add File: n\n+n\n*** End Patch\n"
	dir := testrig.Dir(t, map[string]string{"f": "a\r\nb\r\n"})
	apply := func(patch string, args ...string) (string, error) {
		cmd := exec.CommandContext(testrig.Context(t), testrig.Binary(t), append([]string{"apply-patch"}, args...)...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader("*** Begin Patch\n"+patch)
		cmd.Env = append(os.Environ(), "AGENT_SIDECAR_HOME="+t.TempDir())
		output, err := cmd.CombinedOutput()
		return string(output), err
	}

	output, err := apply("*** Environment ID: devbox\n" + update)
	require.Error(t, err)
	assert.Contains(t, output, `the patch is for the machine "devbox"`)

	output, err = apply(update, "--dry-run")
	require.NoError(t, err)
	assert.Equal(t, "--- f\n+++ f\n@@ -1,2 +1,2 @@\n-a\n+A\n b\n--- /dev/null\n+++ n\n@@ -0,0 +1,1 @@\n+n\n", output)

	output, err = apply(update)
	require.NoError(t, err)
	assert.Equal(t, "Success. Updated the following files:\nM f\nA n\n", output)
	assert.Equal(t, "A\r\nb\r\n", testrig.ReadFile(t, dir+"/f"))

	output, err = apply(update)
	require.Error(t, err)
	assert.Contains(t, output, "f: chunk 1 of 1: its lines were not found")
}
