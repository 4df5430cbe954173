package transport

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestASocketMayLieInADeepFolder(t *testing.T) {
	long := testrig.Dir(t, nil) + "/" + strings.Repeat("x", 150)
	listener, err := ListenUnix(long + "/s")
	require.NoError(t, err)
	defer listener.Close()
	_, err = ListenUnix(long + "/s")
	assert.ErrorIs(t, err, ErrSocketInUse)

	_, err = ListenUnix(long + ".sock")
	assert.ErrorContains(t, err, "longer than the limit of 107 bytes")
}
