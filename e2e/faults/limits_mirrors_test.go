//go:build faults

package faults

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func startMirrored(t *testing.T, folder string) *editortest.Editor {
	ed := editortest.Start(t, stage.Plan{Files: stage.Files{"a": "old"}, Remotes: []stage.Remote{{ID: "box"}}, Config: "sandbox_mode = 'danger-full-access'"})
	ed.StartThread(thread.Update{Environments: &[]thread.Selection{
		{EnvironmentID: thread.LocalID}, {EnvironmentID: "box", Cwd: machine.Path(folder), Mirror: true},
	}})
	return ed
}

func TestLimitsOfMirrors(t *testing.T) {
	tryLimits(t, []limit{
		{name: "a file that comes back", edge: 16 << 20, accepted: "From box to local", refusal: "larger than 16 MiB", try: func(t *testing.T, n int) string {
			ed := startMirrored(t, testrig.Dir(t, nil))
			ed.Turn("go", editortest.Exec("box", fmt.Sprintf("head -c %d /dev/zero >made", n)), scripted.Say("done"))
			return ed.LastRequest().Text()
		}},
	})
}

func TestNothingRunsInAMirrorWhoseDiskIsFull(t *testing.T) {
	disk := mountSmallDisk(t, "size=256k")
	ed := startMirrored(t, disk)
	ed.Turn("go", editortest.Exec("box", "cat /dev/zero >.env"), scripted.Say("done"))
	before := testrig.Tree(t, disk)

	for _, size := range []int{10, 1 << 20} { // one travels with its command, and one is waited for
		ed.Write("a", strings.Repeat("n", size))
		ed.Turn("go", editortest.Exec("box", "rm a"), scripted.Say("done"))
		assert.Contains(t, ed.LastRequest().LastResult(), "no space left on device")
		assert.Equal(t, before, testrig.Tree(t, disk))
	}

	require.NoError(t, os.Remove(disk+"/.env"))
	ed.Write("a", "fits")
	ed.Turn("go", editortest.Exec("box", "cat a"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "fits")
}

func TestNothingRunsOnTheOldVersionOfAFileThatCannotBeWritten(t *testing.T) {
	folder := testrig.Dir(t, nil)
	ed := startMirrored(t, folder)
	ed.Turn("go", editortest.Exec("box", "true"), scripted.Say("done"))
	require.NoError(t, unix.Mount(folder+"/a", folder+"/a", "", unix.MS_BIND, "")) // even root cannot replace it then

	for _, size := range []int{10, 1 << 20} { // one travels with its command, and one is waited for
		ed.Write("a", strings.Repeat("n", size))
		for range 2 {
			ed.Turn("go", editortest.Exec("box", "touch ran"), scripted.Say("done"))
			assert.Contains(t, ed.LastRequest().LastResult(), `"a" cannot be written there (device or resource busy)`)
			assert.NoFileExists(t, folder+"/ran")
		}
	}

	require.NoError(t, unix.Unmount(folder+"/a", 0))
	ed.Turn("go", editortest.Exec("box", "wc -c a"), scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().LastResult(), "1048576 a")
}
