package sandbox

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agent-sidecar/internal/machine"
)

func TestAnotherSpellingLosesAccessAndGainsNone(t *testing.T) {
	k := Layout{
		{Path: "/ws", Access: CanWrite}, {Path: "/ws/.git"}, {Path: "/ws/.git/refs", Access: CanWrite},
		{Path: "/ws/app/keys", Access: Hidden}, {Path: "/ws/app/keys/public"},
	}.Lookup()
	for path, want := range map[machine.Path]Access{
		"/": CanRead, "/WS/f": CanRead, "/ws/f": CanWrite, "/ws/.gitignore": CanWrite,
		"/ws/.GIT/config": CanRead, "/ws/.git/refs/a": CanWrite, "/ws/.git/REFS/a": CanRead,
		"/ws/APP/Keys/a": Hidden, "/ws/app/keys/public": CanRead, "/ws/app/keys/PUBLIC": Hidden,
	} {
		assert.Equal(t, want, k.Access(path), path)
	}
	assert.True(t, k.IsPinned("/ws/APP"))
	assert.False(t, k.IsPinned("/ws/app/main.go"))
}
