//go:build faults

package faults

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model/scripted"
)

func TestUndoWorksOnAFullStateDisk(t *testing.T) {
	disk, files := testrig.Dir(t, nil), testrig.Dir(t, map[string]string{"local": "old\n", remote: "old\n"})
	require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"), "run this test with `make test-faults`")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	ed := editortest.Start(t, stage.Plan{
		Parent: disk, Remotes: []stage.Remote{{ID: remote}}, Config: "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\n",
	})
	before := testrig.Tree(t, files)
	edit := func(id string) scripted.Reply {
		return editortest.Patch(id, "*** Update File: "+files+"/"+id+"\n-old\n+new\n*** Add File: "+files+"/"+id+".new\n+new\n")
	}
	ed.Turn("go", edit("local"), edit(remote), scripted.Say("done"))
	require.Len(t, testrig.Tree(t, files), 4)
	// Blank lines take up the room that is left in the log's last block.
	require.ErrorIs(t, os.WriteFile(disk+"/ballast", make([]byte, 1<<20), 0o600), syscall.ENOSPC)
	log, err := os.OpenFile(ed.Home+"/threads/"+ed.ThreadID+"/edits/log.jsonl", os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	for err == nil {
		_, err = log.WriteString("\n")
	}
	require.NoError(t, log.Close())
	ed.Kill()
	ed.Restart()
	editortest.Call(ed, wire.ThreadResume, ed.Thread())
	undo := func() (thread.Undo, error) {
		return editortest.Try(ed, wire.TurnUndo, wire.TurnUndoParams{ThreadID: ed.ThreadID})
	}

	undone, err := undo()
	require.NoError(t, err)
	assert.Equal(t, before, testrig.Tree(t, files))
	assert.Contains(t, undone.Summary, "could not be saved yet")

	require.NoError(t, os.Remove(disk+"/ballast"))
	ed.Turn("next", scripted.Say("done"))
	assert.Contains(t, ed.LastRequest().Text(), "The user reverted")
	ed.Kill()
	ed.Restart()
	editortest.Call(ed, wire.ThreadResume, ed.Thread())
	_, err = undo()
	assert.ErrorContains(t, err, "have been undone")
}
