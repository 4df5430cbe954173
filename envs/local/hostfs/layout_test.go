package hostfs

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/testrig"
)

func TestRearrangeLosesNothingAndObeysTheProfile(t *testing.T) {
	dir := testrig.Dir(t, map[string]string{"ws/full/f": "1", "ws/taken": "2", "ws/keys/id": "3", "outside/f": "4"})
	testrig.Symlink(t, "../outside", dir+"/ws/link")
	before, ws := testrig.Tree(t, dir), machine.Path(dir+"/ws")
	profile := sandbox.Profile{Writable: []machine.Path{ws}, DenyRead: []string{dir + "/ws/keys/id"}}
	for name, test := range map[string]struct {
		change machine.LayoutChange
		want   error
	}{
		"a folder that is not empty":  {machine.LayoutChange{Path: ws + "/full", Before: machine.AnyFolder}, machine.ErrConflict},
		"a file":                      {machine.LayoutChange{Path: ws + "/taken", Before: machine.AnyFolder}, machine.ErrConflict},
		"another mode":                {machine.LayoutChange{Path: ws + "/full", Before: fs.ModeDir | 0o111, After: fs.ModeDir}, machine.ErrConflict},
		"a link":                      {machine.LayoutChange{Path: ws + "/link", Before: machine.AnyFolder, After: fs.ModeDir}, machine.ErrConflict},
		"below a link":                {machine.LayoutChange{Path: ws + "/link/new", After: machine.AnyFolder}, nil},
		"a name that is taken":        {machine.LayoutChange{Path: ws + "/taken", From: ws + "/full/f"}, fs.ErrExist},
		"something else to move":      {machine.LayoutChange{Path: ws + "/free", From: ws + "/taken", Identity: tree.IdentityAt(ws + "/full/f")}, machine.ErrConflict},
		"nothing to move":             {machine.LayoutChange{Path: ws + "/free", From: ws + "/taken/f"}, fs.ErrNotExist},
		"outside":                     {machine.LayoutChange{Path: ws.Dir() + "/new", After: machine.AnyFolder}, sandbox.ErrDenied},
		"a folder with a hidden file": {machine.LayoutChange{Path: ws + "/open", From: ws + "/keys"}, sandbox.ErrDenied},
	} {
		err := New("").Rearrange([]machine.LayoutChange{test.change}, profile)[0]
		if require.Error(t, err, name); test.want != nil {
			require.ErrorIs(t, err, test.want, name)
		}
		assert.Equal(t, before, testrig.Tree(t, dir), name)
	}
}
