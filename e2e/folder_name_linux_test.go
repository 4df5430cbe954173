package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

// The disks of macOS refuse such a name.
func TestWorkInAFolderWhoseNameIsNotUTF8(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"local", "far"} {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			root := testrig.Dir(t, map[string]string{"caf\xe9/hidden.txt": "not for the model", "caf\xe9/a.txt": "old\n"})
			dir := root + "/caf\xe9"
			set := editortest.SetStage(t, stage.Plan{Config: "deny_read = ['hidden.*']", Home: stage.Files{"environments.toml": fmt.Sprintf(
				"[[environments]]\nid = 'far'\nprogram = 'sh'\nargs = ['-c', 'cd %s/caf* && exec %s exec-server']", root, testrig.Binary(t))}})
			run := func(args ...string) {
				cmd := program(t, set, append([]string{"run", "--approve", "all", "--env", id}, args...)...)
				cmd.Dir = dir
				ran := finish(t, cmd)
				require.Equal(t, 0, ran.status, ran.stderr)
			}

			set.Model.Play(
				editortest.Exec(id, "touch made"),
				editortest.Patch(id, "*** Update File: a.txt\n-old\n+new\n"),
				scripted.Use("read_file", map[string]any{"path": "hidden.txt"}),
				scripted.Say("done"))
			run("go")
			assert.FileExists(t, dir+"/made")
			assert.Equal(t, "new\n", testrig.ReadFile(t, dir+"/a.txt"))
			assert.Contains(t, lastRequest(t, set).LastResult(), "deny_read")

			set.Model.Play(editortest.Patch(id, "*** Add File: resumed\n+yes\n"), scripted.Say("done"))
			run("--resume", "last", "again")
			assert.FileExists(t, dir+"/resumed")
			folders, err := os.ReadDir(root)
			require.NoError(t, err)
			assert.Len(t, folders, 1, "nothing goes to another spelling of the name")
		})
	}
}
