package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/sandbox"
)

func isBlamed(a *Author, file sandbox.FileID, above ...sandbox.FileID) bool {
	_, blamed := a.Blame(file, above)
	return blamed
}

func TestCommandsThatOverlapShareARecord(t *testing.T) {
	file, server, short := sandbox.FileID{Inode: 1}, Join(), Join()
	short.Touch(file)
	short.Close()
	by, _ := server.Blame(file, nil)
	assert.Same(t, short, by)
	assert.False(t, isBlamed(server, sandbox.FileID{Inode: 1, Born: 1}), "a later file with that number")
	server.Close()

	later := Join()
	defer later.Close()
	assert.False(t, isBlamed(later, file))
}

func TestAMovedFolderBringsOnlyWhatItHeld(t *testing.T) {
	made, moved, a := sandbox.FileID{Inode: 1}, sandbox.FileID{Inode: 2}, Join()
	defer a.Close()
	a.Touch(made)
	a.Move(moved)
	old, young := sandbox.FileID{Inode: 3, Born: 1}, sandbox.FileID{Inode: 4, Born: time.Now().Add(time.Second).UnixNano()}
	assert.True(t, isBlamed(a, old, made, moved))
	assert.False(t, isBlamed(a, young, made, moved))
	assert.False(t, isBlamed(a, old, made))
}

func TestAFullRecordSuspectsEverything(t *testing.T) {
	a, untouched := Join(), sandbox.FileID{Device: 1}
	defer a.Close()
	for i := range uint64(maxFiles) {
		a.Touch(sandbox.FileID{Inode: i + 1})
	}
	a.Forget(sandbox.FileID{Inode: 1})
	a.Touch(sandbox.FileID{Device: 2})
	assert.False(t, isBlamed(a, untouched))
	a.Touch(sandbox.FileID{Device: 3})
	assert.True(t, isBlamed(a, untouched))
}
