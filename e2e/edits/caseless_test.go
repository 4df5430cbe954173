//go:build caseless

package edits

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

func TestCaselessRenameIsUndone(t *testing.T) {
	ed := start(t, stage.Plan{Config: unconfined, Remotes: devbox(nil)})
	for _, id := range []string{"local", "devbox"} {
		dir := testrig.CaselessDir(t)
		testrig.WriteFile(t, dir+"/readme.md", "old\n")
		only := func() string {
			entries, err := os.ReadDir(dir)
			require.NoError(t, err)
			require.Len(t, entries, 1)
			return entries[0].Name() + " " + testrig.ReadFile(t, dir+"/readme.md")
		}
		for chunk, want := range map[string]string{"": "README.md old\n", "-old\n+new\n": "README.md new\n"} {
			assert.Contains(t, result(ed, patch(id, "*** Update File: "+dir+"/readme.md\n*** Move to: "+dir+"/README.md\n"+chunk)), "Success")
			assert.Equal(t, want, only())
			assert.Empty(t, undo(ed, "").Conflicts)
			assert.Equal(t, "readme.md old\n", only())
		}
	}
}
