package threads

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/thread"
)

func TestAFullDiskIsReportedAndNothingRunsUnrecorded(t *testing.T) {
	ed := editortest.Start(t, stage.Plan{Config: asked})
	// A limit on the size of files cuts a write short, and then fails it, as a full disk does.
	limitFiles := func(size uint64) {
		require.NoError(t, unix.Prlimit(ed.Client.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	ed.Model.Play(shell("touch ran"))
	ed.Prompt("first")
	approval := ed.NextApproval()
	log, err := os.Stat(logPath(ed))
	require.NoError(t, err)
	limitFiles(uint64(log.Size()) + 10)
	approval.Accept()

	assert.Contains(t, ed.End().Error, "the thread cannot be saved")
	awaitWarning(ed, "the thread cannot be saved")
	assert.NoFileExists(t, ed.Path("ran"))

	limitFiles(unix.RLIM_INFINITY)
	ed.Turn("second", done())
	turns := reopen(ed).Turns
	assert.Equal(t, []string{"first", "second"}, prompts(turns))
	assert.Equal(t, thread.Failed, turns[0].Status)
	assert.Empty(t, editortest.Events[thread.Warning](ed), "no record is torn")
}
