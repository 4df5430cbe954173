package tree

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOverflowLosesNoChange(t *testing.T) {
	r := newRig(t, false)
	r.sh("mkdir busy quiet; touch busy/0 busy/1; echo 1 >quiet/a")
	queue, err := strconv.Atoi(strings.TrimSpace(r.sh("cat /proc/sys/fs/inotify/max_queued_events")))
	require.NoError(t, err)
	c := r.begin()
	if r.index.roots[r.dir].events == nil {
		t.Skip("this disk has no events")
	}
	for i := range queue + 1 { // in turn, since the kernel joins equal events
		require.NoError(t, os.Chmod(string(r.dir)+"/busy/"+strconv.Itoa(i%2), 0o600))
	}
	r.sh("echo 2 >quiet/a; mkdir quiet/new")
	assert.Contains(t, r.describe(c.Checkpoint()), "quiet/a: 1 > 2")
	assert.Equal(t, []string{"quiet/new/b: - > 1"}, r.run("echo 1 >quiet/new/b"))
}

func TestAtTheWatchLimitItWalks(t *testing.T) {
	r := newRig(t, false)
	r.run("true")
	addWatch = func(int, string, uint32) (int, error) { return -1, unix.ENOSPC }
	t.Cleanup(func() { addWatch = unix.InotifyAddWatch })
	assert.Equal(t, []string{"d/a: - > 1"}, r.run("mkdir d; echo 1 >d/a"))
	assert.Equal(t, []string{"d/a: 1 > 2"}, r.run("echo 2 >d/a"))
	assert.Nil(t, r.index.roots[r.dir].events)
}

func TestAFileFromAnUncoveredPlaceIsNotNew(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		r.sh("echo /data >.gitignore; mkdir data; echo 1 >data/only; echo 2 >a; echo 3 >c; touch -t 200001010000 data")
		born, known := birthTime(unix.AT_FDCWD, string(r.dir+"/c"))
		if !known {
			t.Skip("this disk keeps no birth times")
		}
		require.Eventually(t, func() bool { return time.Since(born) > clockTick }, time.Minute, time.Millisecond)
		assert.Equal(t, []string{
			"a: 2 > -", "b: - > 2", "c.bak: - > 3", "data? git ignores it",
			"only? it was moved here from a place that is not covered",
		}, r.run("mv data/only .; mv a b; mv c c.bak; cp c.bak c"))
	})
}

func TestALoneSaveIsInNoDoubt(t *testing.T) {
	for _, save := range []string{"echo saved >a", "echo saved >b; mv b a", "mv a a~; echo saved >a; rm a~"} {
		r := newRig(t, false)
		r.sh("echo 1 >a")
		c := r.begin()
		r.sh(save)
		r.index.Disown(t.Context(), r.dir+"/a", []byte("saved\n"))
		assert.Empty(t, c.Checkpoint(), save)
	}
}
