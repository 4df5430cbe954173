package hostfs

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestLinksResolveAsTheKernelResolvesThem(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"a/b/file": "deep", "a/file": "beside b", "file": "top"})
	testrig.Symlink(t, "a/b", dir+"/shortcut")
	testrig.Symlink(t, "shortcut/../file", dir+"/dotdot")
	testrig.Symlink(t, dir+"/dotdot", dir+"/absolute")
	testrig.Symlink(t, "loop", dir+"/loop")
	root := machine.Path(dir)

	files := New("").Read([]machine.Path{root + "/shortcut/file", root + "/dotdot", root + "/absolute", root + "/loop"}, 100, sandbox.Unconfined())

	for _, file := range files[:3] {
		assert.Equal(t, testrig.ReadFile(t, string(file.Path)), string(file.Data), file.Path)
	}
	assert.Equal(t, root+"/a/file", files[2].Resolved)
	assert.ErrorIs(t, files[3].Err, unix.ELOOP)
	assert.Equal(t, &machine.Link{At: root + "/loop", Target: "loop"}, files[3].Link)
}

func TestOpeningFollowsNoLink(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"real/file": ""})
	testrig.Symlink(t, "real", dir+"/folder")
	testrig.Symlink(t, "real/file", dir+"/file")
	for name, opens := range map[string]bool{"/real/file": true, "/folder/file": false, "/file": false} {
		file, err := open(machine.Path(dir+name), os.O_RDONLY, 0)
		require.Equal(t, opens, err == nil, name)
		_ = file.Close()
	}
}

// BenchmarkReadInstructions makes the read that starts every step.
func BenchmarkReadInstructions(b *testing.B) {
	top := machine.Path(testrig.Dir(b, map[string]string{"AGENTS.md": "Be brief.", "a/b/c/d/file": ""}))
	var paths []machine.Path
	for dir := top + "/a/b/c/d"; dir != "/"; dir = dir.Dir() {
		paths = append(paths, dir+"/.git", dir+"/AGENTS.md", dir+"/AGENTS.override.md")
	}
	f := New("")
	b.ReportAllocs()
	for b.Loop() {
		f.Read(paths, 32<<10, sandbox.Unconfined())
	}
}
