package console

import (
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
)

func laidOut(colour bool, deltas ...string) string {
	const width = 30
	s := &screen{terminal: true, colour: colour, width: func() int { return width }}
	m := &markdown{screen: s}
	for _, delta := range deltas {
		m.write(delta)
	}
	m.finish()
	return s.pending.String()
}

func TestMarkdownLooksTheSameHoweverItIsCut(t *testing.T) {
	for text, want := range map[string]string{
		"# Title\n\nSome `co de` and **bold words**, *this* too.":     "Title\n\nSome co de and bold words,\nthis too.\n",
		"- an item that is too long for one line\n  1. inner":         "• an item that is too long for\n  one line\n  1. inner\n",
		"See [the docs](docs/a.md) or a[0].":                          "See the docs (docs/a.md) or\na[0].\n",
		"2 * 3 * 4 and a*b*c, `unclosed":                              "2 * 3 * 4 and a*b*c, `unclosed\n",
		"````md\n```go\n# x  **y**\n\n```\n````\nafter":               "````md\n```go\n# x  **y**\n\n```\n````\nafter\n",
		"| a | `bb` |\n|---|--:|\n| ccc | d |\n\nafter":               "a    bb\nccc  d\n\nafter\n",
		"| name | use |\n|-|-|\n| one | a cell that fits no column |": "• name: one\n  use: a cell that fits no\n  column\n",
		"日本語 日本語 日本語 日本語 日本語":                                         "日本語 日本語 日本語 日本語\n日本語\n",
	} {
		whole := laidOut(true, text)
		assert.Equal(t, want, ansi.Strip(whole), text)
		assert.Equal(t, whole, laidOut(true, strings.Split(text, "")...), text)
	}
}

func TestMarkdownKeepsItsMarksWithoutColourAndObeysNoEscape(t *testing.T) {
	assert.Equal(t, "# Use `a` **now**\n", laidOut(false, "# Use `a` **now**"))
	assert.Equal(t, "\x1b[36ma\x1b[m\n", laidOut(true, "`a`"))
	assert.NotContains(t, laidOut(true, "a\x1b[2J `\x1b[2J`\n```\n\x1b[2J"), "\x1b[2J")
}
