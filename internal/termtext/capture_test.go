package termtext

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func render(pieces ...string) string {
	var c Capture
	for _, piece := range pieces {
		c.Add([]byte(piece))
	}
	text, _ := c.Take(1<<20, true)
	return text
}

func TestRendering(t *testing.T) {
	for name, tc := range map[string]struct{ raw, want string }{
		"terminal line ends":     {"a\r\nb\r\n", "a\nb\n"},
		"colour":                 {"\x1b[1;31mFAIL\x1b[0m x", "FAIL x"},
		"progress bar":           {"10%\r50%\r100%\n", "100%\n"},
		"erased line":            {"downloading\r\x1b[Kdone\n", "done\n"},
		"spinner by column":      {"-\x1b[1G\x1b[0K|\x1b[1G\x1b[0Kok", "ok"},
		"bars on several lines":  {"a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"},
		"backspace":              {"ab\bc", "ac"},
		"tab":                    {"a\tb", "a\tb"},
		"title and link":         {"\x1b]0;title\a\x1b]8;;http://x\x1b\\text\x1b]8;;\x1b\\", "text"},
		"Latin-1 keeps its line": {"caf\xe9\nnext\n", "caf\uFFFD\nnext\n"},
		"unterminated sequence":  {"\x1b]0;oops\nerror: real\n", "\nerror: real\n"},
		"clear keeps evidence":   {"first\n\x1b[H\x1b[2Jsecond", "first\nsecond"},
		"rune cut off for good":  {"a\xe4\xb8", "a\uFFFD"},
	} {
		assert.Equal(t, tc.want, render(tc.raw), name)
	}
}

func TestRuneAndEscapeSurviveASplitBetweenTakes(t *testing.T) {
	raw := []byte("世\x1b[31m界\x1b[0m")
	for cut := range raw {
		var c Capture
		c.Add(raw[:cut])
		first, _ := c.Take(100, false)
		c.Add(raw[cut:])
		second, _ := c.Take(100, true)
		assert.Equal(t, "世界", first+second, "cut at %d", cut)
	}
}

func TestFloodKeepsHeadTailAndTheOmittedSize(t *testing.T) {
	var c Capture
	const lines, width = 200_000, 11
	for i := range lines {
		c.Add(fmt.Appendf(nil, "%07d世\n", i))
	}
	assert.LessOrEqual(t, cap(c.head)+cap(c.tail.data), 256<<10)

	text, size := c.Take(4*width+2, true)
	assert.EqualValues(t, lines*width, size)
	assert.Equal(t, fmt.Sprintf("0000000世\n0000001世\n[… %d bytes omitted …]\n0199998世\n0199999世\n", (lines-4)*width), text)
}

func TestRecentIsTheEndOfTheOutputHoweverItArrived(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var c Capture
	var all []byte
	for range 60 {
		piece := make([]byte, random.IntN(1<<random.IntN(20)))
		for i := range piece {
			piece[i] = byte(random.Uint32())
		}
		c.Add(piece)
		all = append(all, piece...)
		want := all
		if len(all) > headSize+tailSize {
			want = all[len(all)-tailSize:]
		}
		require.True(t, bytes.Equal(want, c.Recent()), "after %d bytes", len(all))
	}
}

func TestShortenKeepsRunesWhole(t *testing.T) {
	assert.Equal(t, "世\n[… 24 bytes omitted …]\n世", Shorten(strings.Repeat("世", 10), 8))
	assert.Equal(t, "short", Shorten("short", 5))
}

func TestStreamMarksOnlyRealRedraws(t *testing.T) {
	var s Stream
	var got strings.Builder
	for _, b := range []byte("\r\x1b[32mé\x1b[0m\r\n1%\r2%\x1b[1G3%\r\nPassword: ") {
		got.WriteString(s.Text([]byte{b}))
	}
	assert.Equal(t, "é\n1%\r2%\r3%\nPassword: ", got.String())
}

func FuzzRendering(f *testing.F) {
	f.Add([]byte("a\x1b[999999999999999999999Cb\x1b[1K\x1b[5A\x1b[J\xc2\x9b\xe4"), 3)
	f.Fuzz(func(t *testing.T, raw []byte, cut int) {
		cut = min(max(cut, 0), len(raw))
		var s Stream
		for _, text := range []string{render(string(raw)), s.Text(raw[:cut]) + s.Text(raw[cut:])} {
			require.True(t, utf8.ValidString(text))
			require.False(t, strings.ContainsFunc(text, func(r rune) bool {
				return unicode.IsControl(r) && !strings.ContainsRune("\n\r\t", r)
			}), "%q", text)
		}
	})
}

func BenchmarkFlood(b *testing.B) {
	chunk := bytes.Repeat([]byte(strings.Repeat("x", 99)+"\n"), 640)
	b.SetBytes(int64(len(chunk)))
	var c Capture
	for b.Loop() {
		c.Add(chunk)
	}
}

func BenchmarkTake(b *testing.B) {
	raw := bytes.Repeat([]byte(strings.Repeat("x", 99)+"\n"), 2000)
	b.SetBytes(int64(len(raw)))
	for b.Loop() {
		var c Capture
		c.Add(raw)
		c.Take(40_000, true)
	}
}
