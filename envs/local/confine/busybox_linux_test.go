//go:build sandbox

package confine

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestBubblewrapWorksWithBusyBoxAlone(t *testing.T) {
	dir := testrig.Dir(t, nil)
	for name, program := range map[string]string{"bwrap": "bwrap", "nsenter": "busybox"} {
		path, err := exec.LookPath(program)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, dir+"/"+name))
	}
	usual := os.Getenv("PATH")
	t.Setenv("PATH", dir)
	b, err := probeBubblewrap()
	require.NoError(t, err)
	require.Empty(t, b.Caveat)

	t.Setenv("PATH", usual)
	r := newRig(t, b)
	r.can(`"$SELF" socket tcp "${HTTPS_PROXY##*@}"`)
	r.cannot("touch ../new")
}

func TestBubblewrapLeavesNoTraceOfItsStart(t *testing.T) {
	r := newRig(t, mustFind(t, "bubblewrap"))
	r.env = append(r.env, "GOMEMLIMIT=not for Go")
	inherited, err := exec.CommandContext(t.Context(), "bash", "-c", "trap -p").Output() // as under nohup
	require.NoError(t, err)
	assert.Equal(t, "not for Go\n"+string(inherited), r.can(`echo "$GOMEMLIMIT"; trap -p; ! ls -l /proc/$$/fd | grep -F "$SELF"`))
}
