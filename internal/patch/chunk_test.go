package patch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func update(file, chunks string) (string, error) {
	patch, err := Parse(wrap("*** Update File: f\n" + chunks))
	if err != nil {
		return "", err
	}
	data, _, err := applyChunks([]byte(file), patch.operations[0].chunks, true)
	return string(data), err
}

const classes = "class A:\n  def run(self):\n    x\n  def stop(self):\n    x\nclass B:\n  def run(self):\n    x\n    y\n"

// classesWith returns classes with one line, counted from 1, replaced.
func classesWith(n int, text string) string {
	lines := strings.Split(classes, "\n")
	lines[n-1] = text
	return strings.Join(lines, "\n")
}

func TestChunks(t *testing.T) {
	const noNewline = "\\ No newline at end of file\n"
	tests := []struct{ name, file, chunks, want string }{
		{"patch/line-ends", "a\r\nb\r\n", "-a\n+A\n", "A\r\nb\r\n"},
		{"patch/encoding", "caf\xe9\nx=1\n", "-x=1\n+x=2\n", "caf\xe9\nx=2\n"},
		{"GBK", "\xd6\xd0\xce\xc4\nx=1\n", "-x=1\n+x=2\n", "\xd6\xd0\xce\xc4\nx=2\n"},
		{"context as the model was shown it", "caf\xe9\nx\n", " caf\ufffd\n-x\n+y\n", "caf\xe9\ny\n"},
		{"CR line ends", "a\rb\r", " a\n-b\n+c\n+d\n", "a\rc\rd\r"},
		{"a line above the first, after a BOM", "\ufeffa\n", "+top\n a\n", "\ufefftop\na\n"},
		{"a BOM copied into the patch", "\ufeffa\n", "-\ufeffa\n+\ufeffb\n", "\ufeffb\n"},
		{"appending without a final newline", "a\r\nb", " b\n+c\n", "a\r\nb\r\nc"},
		{"replacing an unended last line", "a\nb", "-b\n+c\n", "a\nc"},
		{"removing an unended last line", "a\nb", "-b\n", "a\n"},
		{"the note adds a final newline", "a\nb", "-b\n" + noNewline + "+b\n", "a\nb\n"},
		{"the note removes it", "b\nb\n", "-b\n+b\n" + noNewline, "b\nb"},
		{"the note on both sides", "a\nb", "-b\n" + noNewline + "+c\n" + noNewline + "\n", "a\nc"},

		{"numbers", "a\nb\nc\n", "@@ -2,3 +2,3 @@\n-c\n+C\n", "a\nb\nC\n"},
		{"numbers pick among equals", classes, "@@ -5 +5 @@\n-    x\n+    z\n", classesWith(5, "    z")},
		{"numbers a little off", classes, "@@ -9,1 +9,1 @@ no such text\n-    x\n+    z\n", classesWith(8, "    z")},
		{"numbers place an addition", "a\nb\n", "@@ -1,0 +2 @@\n+n\n", "a\nn\nb\n"},
		{"stacked anchors", classes, "@@ class B:\n@@   def run(self):\n-    x\n+    z\n", classesWith(8, "    z")},
		{"a closed anchor", classes, "@@ class B: @@\n-    x\n+    z\n", classesWith(8, "    z")},
		{"a partial anchor", classes, "@@ def stop\n-    x\n+    z\n", classesWith(5, "    z")},
		{"stacked partial anchors", classes, "@@ class B\n@@ def run\n-    x\n+    z\n", classesWith(8, "    z")},
		{"a partial anchor with one meaning", classes, "@@ def run\n-    y\n+    z\n", classesWith(9, "    z")},
		{"a partial anchor is whole words", "f ab\nx\nf a\nx\n", "@@ a\n-x\n+z\n", "f ab\nx\nf a\nz\n"},
		{"an anchor repeated as context", classes, "@@ class B:\n-class B:\n+class C:\n", classesWith(6, "class C:")},
		{"an anchor repeated by the next chunk", "f\na\nb\n", "@@ f\n-a\n+A\n@@ f\n-b\n+B\n", "f\nA\nB\n"},
		{"a repeated anchor that recurs", "f\na\nb\nf\n", "@@ f\n-a\n+A\n@@ f\n-b\n+B\n", "f\nA\nB\nf\n"},
		{"an anchor that the last chunk ran over", "a\nf\nb\n", "-a\n+A\n f\n@@ f\n-b\n+B\n", "A\nf\nB\n"},
		{"an addition under an anchor", classes, "@@ class B:\n+  n\n\n", classesWith(6, "class B:\n  n")},
		{"an addition at the end comes last", "a\nb\n", "@@\n+end\n@@\n-a\n+A\n", "A\nb\nend\n"},
		{"a closing @@", "a\n", "@@\n-a\n+A\n@@\n", "A\n"},
	}
	for _, test := range tests {
		got, err := update(test.file, test.chunks)
		if assert.NoError(t, err, test.name) {
			assert.Equal(t, test.want, got, test.name)
		}
	}
}

func TestFailuresSayWhatToMend(t *testing.T) {
	tests := []struct{ file, chunks, want string }{
		{classes, "-class A:\n@@\n class B:\n   def go(self):\n-    x\n",
			"chunk 2 of 2: its lines were not found. Expected \"  def go(self):\"; the nearest lines are:\n     4\t  def stop(self):\n     5\t    x\n     6\tclass B:\n     7\t  def run(self):"},
		{"one\ntotal = 12\n", "-total = 13\n", "     2\ttotal = 12"},
		{"", "-a\n", "The file is empty."},
		{classes, "@@ def run\n-    x\n", `the anchor "def run" fits line 2 and line 7`},
		{classes, "@@ def run\n+    n\n", `the anchor "def run" fits line 2 and line 7`},
		{classes, "@@ class C:\n-    x\n", `the anchor "class C:" was not found`},
		{classes, "-  def stop(self):\n@@ class A:\n-    x\n", `the anchor "class A:" was not found`},
		{classes, "-class B:\n@@\n-class A:\n", "chunk 2 of 2: its lines are at line 1, above"},
		{classes, "-class B:\n*** End of File\n", "at line 6, not at the end of the file"},
		{classes, "@@ -2,3 +2,4 @@\n+n\n", "it is not clear where its lines go"},
		{"caf\xe9\n", "-caf\ufffd\n+caf\ufffds\n", "would mix two encodings"},
		{"\xff\xfea\x00\n", "+b\n", "not valid UTF-16"},
		{"\x00a\x00\n", "+b\n", "NUL bytes"},
		{"a\x00\r\x00\n\x00", "@@ a\n+b\n", "NUL bytes"},
		{"GIF89a\n\x01\x00\n", "-GIF89a\n+GIF\n", "NUL bytes"},
	}
	for _, test := range tests {
		_, err := update(test.file, test.chunks)
		assert.ErrorContains(t, err, test.want)
	}
}

func TestAGeneratedEditAppliesExactly(t *testing.T) {
	words := rapid.SampledFrom([]string{"", " ", "\t}", "x", "-x", "+", "@@", "*** End Patch", "caf\xe9", "a\rb"})
	rapid.Check(t, func(r *rapid.T) {
		mark := rapid.SampledFrom([]string{"", byteOrderMark}).Draw(r, "mark")
		file, want, chunks := mark, mark, ""
		for section := range rapid.IntRange(1, 6).Draw(r, "sections") {
			end := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(r, "line end")
			heading := fmt.Sprint("section ", section)
			file, want = file+heading+end, want+heading+end
			chunks += rapid.SampledFrom([]string{"@@ ", "@@\n "}).Draw(r, "locator") + heading + "\n"
			for range rapid.IntRange(1, 6).Draw(r, "lines") {
				sign, line := rapid.SampledFrom([]string{" ", "-", "+"}).Draw(r, "sign"), words.Draw(r, "line")
				if chunks += sign + line + "\n"; sign != "+" {
					file += line + end
				}
				if sign != "-" {
					want += line + end
				}
			}
			untouched := strings.Repeat("untouched \t"+end, rapid.IntRange(0, 2).Draw(r, "untouched"))
			file, want = file+untouched, want+untouched
		}
		last := rapid.SampledFrom([]string{"", "no final newline"}).Draw(r, "last line")
		got, err := update(file+last, chunks)
		require.NoError(r, err)
		require.Equal(r, want+last, got)
	})
}

// BenchmarkUpdate changes every hundredth line. Time per line should not grow with the file.
func BenchmarkUpdate(b *testing.B) {
	styles := []struct{ name, chunk string }{
		{"exact", "@@\n-\tvalue%d := \"old\"\n+\tchanged\n"},
		{"fuzzy", "@@\n-  value%d := “old”\n+  changed\n"},
		{"partial-anchor", "@@ value%d\n+\tadded\n"},
		{"spaced", "@@\n-\tvalue%d := \"old\"\n+\tchanged\n\n"},
	}
	for _, style := range styles {
		for _, lines := range []int{10_000, 30_000, 100_000} {
			var file, chunks strings.Builder
			for i := range lines {
				if fmt.Fprintf(&file, "\tvalue%d := \"old\"\n", i); i%100 == 0 {
					fmt.Fprintf(&chunks, style.chunk, i)
				}
			}
			file.WriteString("\n") // so that the spaced chunks have an empty line to look for
			b.Run(fmt.Sprintf("%s/%d", style.name, lines), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					after, err := update(file.String(), chunks.String())
					require.NoError(b, err)
					require.Len(b, Compare([]byte(file.String()), []byte(after)).Hunks, lines/100)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/line")
			})
		}
	}
}
