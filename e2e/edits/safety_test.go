package edits

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
)

func TestTheModelIsToldWhatAnEditDidOtherwiseThanWritten(t *testing.T) {
	ed := start(t, stage.Plan{Remotes: devbox(nil)})
	for _, id := range []string{"local", "devbox"} {
		const old = "a:\n  b: 1\nc:\n  b: 1\n"
		stored := testrig.Dir(t, map[string]string{"f": old}) + "/f"
		require.NoError(t, os.Link(stored, ed.Path(id+":f.yaml")))

		assert.Regexp(t, `(?s)it had hard links.*indented to match the file.*at line 2 of the old text, not at line 4`,
			result(ed, patch(id, "*** Update File: f.yaml\n-b: 1\n+b: 2\n")))

		assert.Equal(t, []string{"a:\n  b: 2\nc:\n  b: 1\n", old}, []string{ed.Read(id + ":f.yaml"), testrig.ReadFile(t, stored)})
	}
}
