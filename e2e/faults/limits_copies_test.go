//go:build faults

package faults

import (
	"encoding/binary"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

// frame sends one of a stream's frames, as docs/exec-protocol.md describes them.
func (x executor) frame(kind byte, id int, payload string) {
	frame := binary.BigEndian.AppendUint32([]byte("\xffF\n"), uint32(9+len(payload)))
	_, _ = x.in.Write(append(binary.BigEndian.AppendUint64(append(frame, kind), uint64(id)), payload...)) // await reports an early end
}

func mountSmallDisk(t *testing.T, options string) string {
	disk := testrig.Dir(t, nil)
	require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, options), "run this test with `make test-faults`")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	return disk
}

func TestLimitsOfStreamsAndCopies(t *testing.T) {
	tryLimits(t, []limit{
		{name: "streams", edge: 1024, accepted: "echoed", refusal: "limit of 1024 streams", try: func(t *testing.T, n int) string {
			x := setup{}.executor(t)
			for id := 1; id <= n; id++ {
				x.frame('o', id, `{"kind":"echo"}`)
			}
			x.frame('d', n, "echoed\n")
			if n <= 1024 {
				return x.await("echoed")
			}
			x.request("environment/status", object{}) // its answer ends the line
			return x.await(answered)
		}},
		{name: "entries of a copy", past: 1_000_001, accepted: "Copied", refusal: "limit of 1000000 files and folders", try: func(t *testing.T, n int) string {
			disk := mountSmallDisk(t, "nr_inodes=0")
			for i := range n - 1 {
				require.NoError(t, syscall.Mknod(fmt.Sprint(disk, "/", i), syscall.S_IFREG|0o600, 0))
			}
			return setup{memory: roomy}.run(t, "cp "+disk+" copy")
		}},
	})
}

func TestACopyOntoAFullDiskLosesNothing(t *testing.T) {
	disk := mountSmallDisk(t, "size=1m")
	testrig.WriteFile(t, disk+"/a", "old")
	before := testrig.Tree(t, disk)
	set := editortest.SetStage(t, stage.Plan{Files: stage.Files{"src/a": "new", "src/big": filled(20 * miB)}, Remotes: []stage.Remote{{ID: remote}}})
	for _, id := range []string{"local", remote} {
		assert.Contains(t, finish(t, setup{}.command(t, set, "cp src "+id+":"+disk)), "write "+disk+"/big: no space left on device")
		assert.Equal(t, before, testrig.Tree(t, disk))
		names, err := os.ReadDir(disk)
		require.NoError(t, err)
		assert.Len(t, names, 1)
	}
}
