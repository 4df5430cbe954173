package session

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
)

func TestCommandOutputReachesStreamItemAndModelOnce(t *testing.T) {
	r := newRig(t, unconfined, nil)
	request := r.turn("go", shell("", "echo first; exit 3"), done())

	assert.Regexp(t, `^Chunk ID: [0-9a-f]{6}\nWall time: [\d.]+ seconds\nProcess exited with code 3\nOriginal token count: 2\nOutput:\nfirst\n$`, request.LastResult())
	commands := r.items(thread.CommandRun)
	require.Len(t, commands, 1)
	assert.Equal(t, "first\n", commands[0].Text)
	assert.Equal(t, commands[0].ID, r.awaitOutput("first\n"))
}
