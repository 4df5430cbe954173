package hostfs

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

func TestAnOldKernelFollowsNoLinkEither(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"real/sub/file": ""})
	testrig.Symlink(t, "real", dir+"/link")

	fd, err := openDirStepwise(machine.Path(dir + "/real/sub"))
	require.NoError(t, err)
	require.NoError(t, unix.Faccessat(fd, "file", unix.F_OK, 0))
	require.NoError(t, unix.Close(fd))

	_, err = openDirStepwise(machine.Path(dir + "/link/sub"))
	require.ErrorIs(t, err, unix.ENOTDIR)
}
