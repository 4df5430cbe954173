//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

const fullAccess = "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n"

// The kills are spread over the time that a whole undo takes, and each may come at any point.
func TestAnUndoThatIsKilledCanBeFinishedAndRedone(t *testing.T) {
	files, operations := stage.Files{}, ""
	for i := range 40 {
		files[fmt.Sprint("f", i)] = fmt.Sprintf("old\n%d\nend\n", i)
		operations += fmt.Sprintf("*** Update File: f%d\n-old\n+new\n*** Add File: d/%[1]d\n+%[1]d\n", i)
	}
	ed := editortest.Start(t, stage.Plan{Config: fullAccess, Files: files})
	before := testrig.Tree(t, ed.Dir("local"))
	turn := ed.Turn("go", editortest.Patch("", operations), scripted.Say("done"))
	ed.Write("f0", "new\n0\nthe user's\n")
	before["f0"] = "644 old\n0\nthe user's\n"
	after := testrig.Tree(t, ed.Dir("local"))
	params := wire.TurnUndoParams{ThreadID: ed.ThreadID, TurnID: turn.TurnID}

	var whole time.Duration
	const kills = 20
	for kill := range kills + 1 {
		if kill > 0 {
			var undoing sync.WaitGroup
			undoing.Go(func() { _, _ = editortest.Try(ed, wire.TurnUndo, params) })
			<-time.After(whole * time.Duration(kill) / kills)
			ed.Kill()
			undoing.Wait()
			ed.Restart()
			editortest.Call(ed, wire.ThreadResume, ed.Thread())
		}
		began := time.Now()
		require.Empty(t, editortest.Call(ed, wire.TurnUndo, params).Conflicts, kill)
		whole = cmp.Or(whole, time.Since(began))
		require.Equal(t, before, testrig.Tree(t, ed.Dir("local")), kill)
		require.Empty(t, editortest.Call(ed, wire.TurnRedo, ed.Thread()).Conflicts, kill)
		require.Equal(t, after, testrig.Tree(t, ed.Dir("local")), kill)
	}
}

func TestAnUndoOntoAFullDiskChangesNothingAndCanBeRepeated(t *testing.T) {
	disk := testrig.Dir(t, nil)
	require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"), "run this test with `make test-faults`")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	testrig.WriteFile(t, disk+"/large", strings.Repeat("line\n", 20_000))
	before := testrig.Tree(t, disk)
	ed := editortest.Start(t, stage.Plan{Config: fullAccess})
	ed.Turn("go", editortest.Patch("", "*** Delete File: "+disk+"/large\n*** Add File: "+disk+"/new\n+new\n"), scripted.Say("done"))
	after := testrig.Tree(t, disk)
	params := wire.TurnUndoParams{ThreadID: ed.ThreadID}

	require.ErrorIs(t, os.WriteFile(disk+"/ballast", make([]byte, 1<<20), 0o600), syscall.ENOSPC)
	assert.Contains(t, editortest.Call(ed, wire.TurnUndo, params).Summary, "no space left")
	require.NoError(t, os.Remove(disk+"/ballast"))
	assert.Equal(t, after, testrig.Tree(t, disk))

	editortest.Call(ed, wire.TurnUndo, params)
	assert.Equal(t, before, testrig.Tree(t, disk))
}
