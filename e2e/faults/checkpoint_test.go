//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

// A checkpointTrial is a command that deletes, overwrites, moves and creates files, after a turn that must stay.
type checkpointTrial struct {
	*editortest.Editor
	t       *testing.T
	files   string
	before  map[string]string
	turnID  string
	offered []thread.Conflict // what the undo left
}

func newCheckpointTrial(t *testing.T, stateDisk string) *checkpointTrial {
	files, random := stage.Files{}, rand.NewChaCha8([32]byte{})
	for i := range 20 {
		for _, name := range []string{"deleted", "overwritten", "moved"} {
			data := make([]byte, 4*kiB)
			_, _ = random.Read(data)
			files[fmt.Sprint(name, i)] = fmt.Sprintf("%x\n", data)
		}
	}
	tr := &checkpointTrial{t: t, files: testrig.Dir(t, files)}
	tr.Editor = editortest.Start(t, stage.Plan{Parent: stateDisk, Config: fullAccess})
	tr.StartThread(thread.Update{Environments: &[]thread.Selection{{EnvironmentID: thread.LocalID, Cwd: machine.Path(tr.files)}}})
	tr.Turn("first", shell("echo earlier >earlier"), scripted.Say("done"))
	tr.before = testrig.Tree(t, tr.files)
	require.Contains(t, tr.before, "earlier")
	return tr
}

// run returns when the command has done its work and last, which is just before its checkpoint.
func (tr *checkpointTrial) run(last string) {
	signal, done := testrig.Dir(tr.t, nil), make(chan struct{})
	onRename(tr.t, signal, func() { close(done) })
	tr.Model.Play(toItsEnd(`rm deleted*; for f in overwritten*; do echo $f >$f; echo new >new-$f; done; mkdir to; mv moved* to; `+
		last+"; cd "+signal+"; touch a; mv a b"), scripted.Say("done"))
	tr.turnID = tr.Prompt("go")
	select {
	case <-done:
	case <-testrig.Context(tr.t).Done():
		require.FailNow(tr.t, "the command never ended")
	}
}

// undo requires that all comes back, or that what does not is named and each file is as it was before or after the command.
func (tr *checkpointTrial) undo() (whole bool) {
	t := tr.t
	testrig.WriteFile(t, tr.files+"/mine", "the user's\n")
	after := testrig.Tree(t, tr.files)
	tr.before["mine"] = after["mine"]
	undone := editortest.Call(tr.Editor, wire.TurnUndo, wire.TurnUndoParams{ThreadID: tr.ThreadID})
	require.Equal(t, tr.turnID, undone.TurnID)
	now := testrig.Tree(t, tr.files)
	if maps.Equal(tr.before, now) {
		return true
	}
	require.NotZero(t, len(undone.Gaps)+len(undone.Conflicts), undone.Summary)
	for _, gap := range undone.Gaps {
		assert.Contains(t, undone.Summary, gap.Reason)
	}
	tr.offered = undone.Conflicts
	for _, tree := range []map[string]string{tr.before, after, now} {
		for name := range tree {
			assert.True(t, now[name] == tr.before[name] || now[name] == after[name], "%s is neither old nor new", name)
		}
	}
	for i := range 20 {
		name := fmt.Sprint("moved", i)
		assert.Equal(t, tr.before[name], cmp.Or(now[name], now["to/"+name]), "%s is lost", name)
	}
	return false
}

// takeEarlierVersions overwrites all that the undo left but the user's file, and requires that nothing is missing then.
func (tr *checkpointTrial) takeEarlierVersions() {
	params := wire.TurnUndoParams{ThreadID: tr.ThreadID, TurnID: tr.turnID}
	for _, conflict := range tr.offered {
		if conflict.URI.Base() != "mine" {
			params.Overwrite = append(params.Overwrite, thread.FileRef{EnvironmentID: conflict.EnvironmentID, URI: conflict.URI})
		}
	}
	summary := editortest.Call(tr.Editor, wire.TurnUndo, params).Summary
	require.True(tr.t, maps.Equal(tr.before, testrig.Tree(tr.t, tr.files)), summary)
}

// The kills are spread from the command's end to that of its turn.
func TestAKillDuringACheckpointLosesNothing(t *testing.T) {
	tr := newCheckpointTrial(t, "")
	tr.run("true")
	began := time.Now()
	tr.End()
	whole := time.Since(began)
	require.True(t, tr.undo())

	const kills = 12
	recovered := 0
	for kill := range kills {
		tr := newCheckpointTrial(t, "")
		tr.run("true")
		<-time.After(whole * time.Duration(kill) / kills)
		tr.Kill()
		tr.Restart()
		editortest.Call(tr.Editor, wire.ThreadResume, tr.Thread())
		if !tr.undo() {
			recovered++
			tr.takeEarlierVersions()
		}
	}
	assert.NotZero(t, recovered, "no kill came before the checkpoint was stored")
}

// The moved file's new name is in the first batch, and its old one in the last. The kill comes once the first is stored.
func TestAKillBetweenTheBatchesOfACheckpointLosesNothing(t *testing.T) {
	for _, recoverable := range []bool{true, false} {
		tr := newCheckpointTrial(t, "")
		testrig.WriteFile(t, tr.files+"/z", "the only copy\n")
		tr.before = testrig.Tree(t, tr.files)
		tr.run("mv z a; echo edited >>a; for i in 1 2 3 4 5 6 7 8; do yes $i | head -c 9M >big$i; done")
		log := filepath.Join(tr.Home, "threads", tr.ThreadID, "edits", "log.jsonl")
		require.Eventually(t, func() bool { return strings.Contains(testrig.ReadFile(t, log), "partOf") }, time.Minute, time.Millisecond)
		tr.Kill()
		require.NotContains(t, testrig.ReadFile(t, log), "completes", "the kill came too late")
		if !recoverable {
			require.NoError(t, os.RemoveAll(filepath.Join(tr.Home, "tree")))
		}
		tr.Restart()
		editortest.Call(tr.Editor, wire.ThreadResume, tr.Thread())

		require.False(t, tr.undo())
		assert.Equal(t, "the only copy\nedited\n", testrig.ReadFile(t, tr.files+"/a"))
		if recoverable {
			tr.takeEarlierVersions()
		}
	}
}

// The command itself fills the disk of the state folder, and leaves too little room for what it changed.
func TestAFullDiskDuringACheckpointLosesNothingInSilence(t *testing.T) {
	for _, room := range []int{0, 16 * kiB, 100 * kiB, 200 * kiB} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(room, " bytes, restart ", restart), func(t *testing.T) {
				disk := testrig.Dir(t, nil)
				require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=8m"), "run this test with `make test-faults`")
				t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
				tr, ballast := newCheckpointTrial(t, disk), disk+"/ballast"
				tr.run(fmt.Sprintf("head -c 8M /dev/zero >%s; truncate -s -%d %[1]s", ballast, room))
				tr.End()
				if restart {
					tr.Kill()
				}
				require.NoError(t, os.Remove(ballast))
				if restart {
					tr.Restart()
					editortest.Call(tr.Editor, wire.ThreadResume, tr.Thread())
				}
				assert.False(t, tr.undo(), "the disk had room after all")
			})
		}
	}
}
