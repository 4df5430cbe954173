//go:build faults

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

// Only what has been flushed is sure to outlast a power cut, so the order of the system calls decides.
func TestEachStageOfAnEditIsFlushedBeforeTheNext(t *testing.T) {
	top := testrig.Dir(t, map[string]string{"work/a": "old\n", "work/b": "old\n", "home/journal/.keep": ""})
	cmd := exec.CommandContext(testrig.Context(t), "strace", "-fyo", top+"/trace", "-e", "trace=fsync,renameat,renameat2,unlinkat",
		testrig.Binary(t), "apply-patch", "*** Begin Patch\n*** Update File: a\n+new\n*** Update File: b\n+new\n*** End Patch")
	cmd.Dir, cmd.Env = top+"/work", append(os.Environ(), "AGENT_SIDECAR_HOME="+top+"/home")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)

	var calls []string
	call := regexp.MustCompile(`(fsync|rename|unlink)\w*\(.*[./"](\w+)[>"]`)
	for _, found := range call.FindAllStringSubmatch(testrig.ReadFile(t, top+"/trace"), -1) {
		calls = append(calls, fmt.Sprint(found[1], " ", found[2]))
	}
	before, _, _ := strings.Cut(strings.Join(calls, ", "), ", unlink")
	assert.Equal(t, "fsync new, fsync new, fsync work, fsync jsonl, fsync journal, rename a, rename b, fsync work, fsync jsonl", before)
}
