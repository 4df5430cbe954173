package execserver_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestWatchMissing(t *testing.T) {
	c, f := withFiles(t, map[string]string{"present": ""})
	watch := func(missing string) bool {
		return must(c, execproto.FileWatchMissing, execproto.WatchParams{Missing: []machine.Path{f.path(missing)}, Present: f.path("present")}).Watching
	}
	assert.False(t, watch("present"))

	require.True(t, watch("a/b/skills"))
	testrig.WriteFile(t, f.dir+"/a/b/skills", "")
	c.until(execproto.FileMissingChanged)

	require.True(t, watch("never"))
	require.NoError(t, os.Remove(f.dir+"/present"))
	c.until(execproto.FileMissingChanged)
	assert.False(t, watch("never"))

	testrig.WriteFile(t, f.dir+"/present", "")
	assert.True(t, watch("never"), "and the end of the connection ends it")
}
