package terminal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLostOutputIsReportedWhereItsNoticeIsCutOut(t *testing.T) {
	var end End
	terminal := &Terminal{ended: make(chan struct{}), hooks: Hooks{Output: func(string) {}, Ended: func(e End) { end = e }}}
	flood := []byte(strings.Repeat("line\n", 100_000))
	terminal.add(flood)
	terminal.addGap()
	terminal.add(flood)

	reading := terminal.read(1000)
	assert.NotContains(t, reading.Text, "lost")
	assert.True(t, reading.Lost)
	terminal.add(flood)
	assert.False(t, terminal.read(1000).Lost, "the gap was in the reading before")
	terminal.finish(nil)
	assert.Contains(t, end.Text, LostOutput)
}
