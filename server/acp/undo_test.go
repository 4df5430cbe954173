package acp_test

import (
	"os"
	"strings"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model/scripted"
)

// editedTwice has had two turns, which took a.txt from "one" to "two" and then to "three".
func editedTwice(t *testing.T) *client {
	t.Helper()
	c := start(t, stage.Plan{Config: askNever, Files: stage.Files{"a.txt": "one\n"}})
	c.turn("first", editortest.Patch("", "*** Update File: a.txt\n-one\n+two\n"), scripted.Say("Done."))
	c.turn("second", editortest.Patch("", "*** Update File: a.txt\n-two\n+three\n"), scripted.Say("Done."))
	return c
}

func TestDiffUndoAndRedo(t *testing.T) {
	c := editedTwice(t)
	assert.Contains(t, c.turn("/diff").said(), "-two\n+three\n")
	assert.Contains(t, c.turn("/diff all").said(), "-one\n+three\n")

	assert.Contains(t, c.turn("/undo").said(), "a.txt")
	assert.Equal(t, "two\n", testrig.ReadFile(t, c.Path("a.txt")))
	assert.Contains(t, c.turn("/redo").said(), "a.txt")
	assert.Equal(t, "three\n", testrig.ReadFile(t, c.Path("a.txt")))
}

func TestAConflictOffersTheEarlierVersion(t *testing.T) {
	c := editedTwice(t)
	require.NoError(t, os.WriteFile(c.Path("a.txt"), []byte("mine\n"), 0o644))
	_, err := c.send(sdk.TextBlock("/undo overwrite"))
	require.ErrorContains(t, err, "right after it has met a conflict")

	assert.Contains(t, c.turn("/undo").said(), "/undo overwrite")
	assert.Equal(t, "mine\n", testrig.ReadFile(t, c.Path("a.txt")))
	c.turn("/undo overwrite")
	assert.Equal(t, "two\n", testrig.ReadFile(t, c.Path("a.txt")))
}

func TestRewind(t *testing.T) {
	c := editedTwice(t)
	assert.Contains(t, c.turn("/rewind").said(), "  1  second\n  2  first\n")
	_, err := c.send(sdk.TextBlock("/rewind 3"))
	require.ErrorContains(t, err, "from 1 to 2")

	assert.Contains(t, c.turn("/rewind 1").said(), "```\nsecond\n```")
	assert.Equal(t, "two\n", testrig.ReadFile(t, c.Path("a.txt")))
	c.turn("again", scripted.Say("Done."))
	assert.Contains(t, c.lastRequest().Text(), "first")
	assert.NotContains(t, c.lastRequest().Text(), "+three")
}

func TestAConflictStopsARewind(t *testing.T) {
	c := editedTwice(t)
	require.NoError(t, os.WriteFile(c.Path("a.txt"), []byte("mine\n"), 0o644))
	_, err := c.send(sdk.TextBlock("/rewind 1"))
	require.ErrorContains(t, err, "not rewound")
	assert.Equal(t, "mine\n", testrig.ReadFile(t, c.Path("a.txt")))
}

func TestACommandNamesTheFilesThatItChanged(t *testing.T) {
	c := start(t, stage.Plan{Config: askNever, Files: stage.Files{"a.txt": "one\n", "gone.txt": "x\n"}})
	calls := c.turn("go", editortest.Exec("", "echo two > a.txt; rm gone.txt"), scripted.Say("Done.")).calls()
	require.Len(t, calls, 1)
	require.Len(t, calls[0].Locations, 1)
	assert.Equal(t, c.Path("a.txt"), calls[0].Locations[0].Path)
	assert.Contains(t, asJSON(t, calls[0].Content), "delete gone.txt")
}

func TestADiffIsCutPast256KiB(t *testing.T) {
	c := start(t, stage.Plan{Config: askNever + "\nmodels.scripted.context_window = 1_000_000\n"}) // so that nothing is compacted
	diffOfLine := func(name string, length int) string {
		c.turn("go", editortest.Patch("", "*** Add File: "+name+"\n+"+strings.Repeat("x", length)+"\n"), scripted.Say("Done."))
		return strings.Split(c.turn("/diff").said(), "```")[1][len("diff\n"):]
	}
	const edge = 256 << 10
	fits := edge - len(diffOfLine("a", 0))
	whole := diffOfLine("b", fits)
	assert.Len(t, whole, edge)
	assert.NotContains(t, whole, "omitted")
	assert.Contains(t, diffOfLine("c", fits+1), "[… 1 bytes omitted …]")
}
