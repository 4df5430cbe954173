package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func isBlamed(a *Author, file ID, above ...ID) bool {
	_, blamed := a.Blame(file, above)
	return blamed
}

func TestCommandsThatOverlapShareARecord(t *testing.T) {
	file, server, short := ID{Inode: 1}, Join(), Join()
	short.Touch(file)
	short.Close()
	by, _ := server.Blame(file, nil)
	assert.Same(t, short, by)
	assert.False(t, isBlamed(server, ID{Inode: 1, Born: 1}), "a later file with that number")
	server.Close()

	later := Join()
	defer later.Close()
	assert.False(t, isBlamed(later, file))
}

func TestAMovedFolderBringsOnlyWhatItHeld(t *testing.T) {
	made, moved, a := ID{Inode: 1}, ID{Inode: 2}, Join()
	defer a.Close()
	a.Touch(made)
	a.Move(moved)
	old, young := ID{Inode: 3, Born: 1}, ID{Inode: 4, Born: time.Now().Add(time.Second).UnixNano()}
	assert.True(t, isBlamed(a, old, made, moved))
	assert.False(t, isBlamed(a, young, made, moved))
	assert.False(t, isBlamed(a, old, made))
}

func TestAFullRecordSuspectsEverything(t *testing.T) {
	a, untouched := Join(), ID{Device: 1}
	defer a.Close()
	for i := range uint64(maxFiles) {
		a.Touch(ID{Inode: i + 1})
	}
	a.Forget(ID{Inode: 1})
	a.Touch(ID{Device: 2})
	assert.False(t, isBlamed(a, untouched))
	a.Touch(ID{Device: 3})
	assert.True(t, isBlamed(a, untouched))
}
