package patch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// So many searches are made of one file that the later ones use its index.
func TestSearchesFindWhatReadingEveryLineFinds(t *testing.T) {
	line := rapid.SampledFrom([]string{"", "a", "a ", "b"})
	indexed := false
	rapid.Check(t, func(r *rapid.T) {
		lines := rapid.SliceOfN(line, 0, 40).Draw(r, "file")
		v := (&searcher{lines: lines}).view(exact)
		for range 50 {
			run := rapid.SliceOfN(line, 1, 4).Draw(r, "run")
			from, target := rapid.IntRange(0, len(lines)).Draw(r, "from"), rapid.IntRange(-1, 100).Draw(r, "target")
			distance := func(at int) int { return max(at-target, target-at) }
			first, nearest := -1, -1
			for at := len(lines) - len(run); at >= from; at-- {
				if slices.Equal(lines[at:at+len(run)], run) {
					if first = at; nearest < 0 || distance(at) <= distance(nearest) {
						nearest = at
					}
				}
			}
			require.Equal(r, first, v.needle(run).first(from))
			require.Equal(r, nearest, v.needle(run).nearest(from, target))
		}
		indexed = indexed || v.index != nil
	})
	require.True(t, indexed)
}

// BenchmarkMisleadingChunks has a chunk for every ten lines, each of which
// points at the rest of the file. Time per line should not grow with the file.
func BenchmarkMisleadingChunks(b *testing.B) {
	wrongNumbers := []string{"@@ -999999 +999999 @@"}
	// A block is a heading and nine lines. With a digit on each, every line is common and only the run is rare.
	values := func(block, line int) string { return fmt.Sprintf("\tvalue%d := %d", block, line) }
	digits := func(block, line int) string { return fmt.Sprintf("%09d", block)[line : line+1] }
	styles := []struct {
		name     string
		headers  []string // used in turn
		line     func(block, line int) string
		trailing string // ends each block in the file, but not in the patch
	}{
		{"wrong-numbers", wrongNumbers, values, ""},
		{"wrong-numbers-common-lines", wrongNumbers, digits, ""},
		{"lost-space-common-lines", []string{"@@"}, digits, " "},
		{"common-partial-anchors", []string{"@@ func", "@@ func f"}, values, ""},
	}
	for _, style := range styles {
		for _, lines := range []int{10_000, 100_000} {
			var file, chunks, want strings.Builder
			for block := range lines / 10 {
				var body []string
				for line := range 9 {
					body = append(body, style.line(block, line))
				}
				text := "func f() {\n" + strings.Join(body, "\n") + style.trailing + "\n"
				file.WriteString(text)
				want.WriteString(text + "}\n")
				chunks.WriteString(style.headers[block%len(style.headers)] + "\n " + strings.Join(body, "\n ") + "\n+}\n")
			}
			b.Run(fmt.Sprintf("%s/%d", style.name, lines), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					after, err := update(file.String(), chunks.String())
					require.NoError(b, err)
					require.Equal(b, want.String(), after)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/line")
			})
		}
	}
}
