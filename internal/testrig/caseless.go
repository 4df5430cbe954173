package testrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// CaselessDir returns an empty folder on a disk that ignores case. Where the
// temporary folder does not, it mounts an exFAT image, which takes root.
func CaselessDir(tb testing.TB) string {
	top := Dir(tb, nil)
	dir := filepath.Join(top, "disk")
	require.NoError(tb, os.Mkdir(dir, 0o755))
	if _, err := os.Stat(filepath.Join(top, "DISK")); err == nil {
		return dir
	}
	run := func(script string) {
		output, err := exec.Command("sh", "-ec", script, "sh", filepath.Join(top, "image"), dir).CombinedOutput() //nolint:noctx // it also runs once the test's context has ended
		require.NoError(tb, err, "%s\nrun this test with `make test-caseless`", output)
	}
	run(`truncate -s 32M "$1"; mkfs.exfat "$1"; mount -t exfat-fuse -o loop "$1" "$2"`)
	tb.Cleanup(func() { run(`umount -l "$2"`) })
	return dir
}
