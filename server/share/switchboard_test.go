package share

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAResumeOutwaitsALockThatIsInPassing(t *testing.T) {
	board, lockedFor := NewSwitchboard(nil, NewDirectory(t.TempDir())), 2
	board.Enable(Client{IsElsewhere: func(string) bool {
		lockedFor--
		return lockedFor > 0
	}})
	_, refused := board.locate("b062")
	assert.Nil(t, refused)
	assert.Zero(t, lockedFor, "the resume went on while the thread was locked")
}
