//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
	// endless is more than the cap on memory lets the program keep.
	endless = 1024 * miB

	// oneByteCut stands in the middle of a text that was a byte too long.
	oneByteCut = "[… 1 bytes omitted …]"
	imageEdge  = 20 * miB
)

type object = map[string]any

// A limit is tried at its edge and past it. What comes of each must hold its
// own text, and not the other's.
type limit struct {
	name string
	// Without an edge, only what is past it is tried. That is edge+1, unless it is given.
	edge, past int
	endless    bool // that size is tried too

	accepted, refusal string
	// try gives a capped binary an input of size n, and returns what came of it.
	try func(t *testing.T, n int) string
}

func tryLimits(t *testing.T, limits []limit) {
	t.Parallel()
	for _, l := range limits {
		expect := func(when string, n int, wanted, unwanted string) {
			t.Run(l.name+" "+when, func(t *testing.T) {
				t.Parallel()
				require.NotEmpty(t, wanted)
				came := l.try(t, n)
				if !strings.Contains(came, wanted) {
					t.Errorf("no %.80q in: %s", wanted, end(came))
				}
				if unwanted != "" && strings.Contains(came, unwanted) {
					t.Errorf("%.80q is in: %s", unwanted, end(came))
				}
			})
		}
		if l.edge != 0 {
			expect("at the edge", l.edge, l.accepted, l.refusal)
		}
		expect("past the edge", cmp.Or(l.past, l.edge+1), l.refusal, l.accepted)
		if l.endless {
			expect("without end", endless, l.refusal, l.accepted)
		}
	}
}

func end(text string) string { return text[max(len(text)-1500, 0):] }

func filled(size int) string { return strings.Repeat("x", size) }

// padded is head and tail with enough between them for size bytes in all.
func padded(head, tail string, size int) string {
	return head + filled(size-len(head)-len(tail)) + tail
}

// streamed is padded, for sizes that should not be held.
func streamed(head, tail string, size int) io.Reader {
	return io.MultiReader(strings.NewReader(head), repeated("x", size-len(head)-len(tail)), strings.NewReader(tail))
}

// repeated yields unit over and over, for size bytes in all.
func repeated(unit string, size int) io.Reader {
	block := strings.Repeat(unit, miB/len(unit))
	blocks := make([]io.Reader, size/len(block)+1)
	for i := range blocks {
		blocks[i] = strings.NewReader(block)
	}
	return io.LimitReader(io.MultiReader(blocks...), int64(size))
}

// prose is size bytes in lines of 64, of which the first is "first".
func prose(size int) string {
	return ("first\n" + strings.Repeat(filled(63)+"\n", size/64+1))[:size-1] + "\n"
}

// numbered formats each number from 1 to count.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}

func nested(open, shut string, depth int) string {
	return strings.Repeat(open, depth) + strings.Repeat(shut, depth)
}

// crowd adds empty files to a folder. Most are links, which are quicker to make.
func crowd(t *testing.T, dir string, count int) {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	var original string
	for i := range count {
		if path := filepath.Join(dir, fmt.Sprint("f", i+1)); i%1000 == 0 {
			original = path
			require.NoError(t, os.WriteFile(path, nil, 0o644))
		} else {
			require.NoError(t, os.Link(original, path))
		}
	}
}
