package patch

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// A Hunk says that Old[OldStart:OldEnd] became New[NewStart:NewEnd].
type Hunk struct{ OldStart, OldEnd, NewStart, NewEnd int }

// A Diff compares two versions of a file byte for byte: its lines include their ends.
type Diff struct {
	Old, New []string
	Hunks    []Hunk
	// Encoding is what the lines have been decoded from.
	Encoding Encoding
}

// Compare returns the runs of lines in which two versions differ.
// A version past the limit of lines, as a command may leave one, counts as a single line.
func Compare(before, after []byte) Diff {
	encoding, _ := decodeAll(&before, &after)
	d := Diff{Old: splitLines(before), New: splitLines(after), Encoding: encoding}
	d.Hunks = diffLines(d.Old, d.New)
	return d
}

func splitLines(data []byte) []string {
	if tooManyLines(data) {
		return []string{string(data)}
	}
	return slices.AppendSeq(make([]string, 0, bytes.Count(data, []byte("\n"))+1), strings.Lines(string(data)))
}

// diffLines first pairs the lines that occur once on each side, as patience
// diff does. That leaves only short gaps for the library, which is exact for a
// few differences but gives up on many.
func diffLines(a, b []string) (hunks []Hunk) {
	whole := Hunk{0, len(a), 0, len(b)}.trim(a, b)
	gap := Hunk{OldStart: whole.OldStart, NewStart: whole.NewStart}
	for _, pair := range append(uniquePairs(a, b, whole), linePair{whole.OldEnd, whole.NewEnd}) {
		gap.OldEnd, gap.NewEnd = pair.old, pair.new
		hunks = gap.trim(a, b).refine(a, b, hunks)
		gap = Hunk{OldStart: pair.old + 1, NewStart: pair.new + 1}
	}
	return hunks
}

// trim leaves out the lines that both sides start or end with.
func (h Hunk) trim(a, b []string) Hunk {
	for h.OldStart < h.OldEnd && h.NewStart < h.NewEnd && a[h.OldStart] == b[h.NewStart] {
		h.OldStart, h.NewStart = h.OldStart+1, h.NewStart+1
	}
	for h.OldStart < h.OldEnd && h.NewStart < h.NewEnd && a[h.OldEnd-1] == b[h.NewEnd-1] {
		h.OldEnd, h.NewEnd = h.OldEnd-1, h.NewEnd-1
	}
	return h
}

// refine appends h to hunks, split where its sides have lines in common.
func (h Hunk) refine(a, b []string, hunks []Hunk) []Hunk {
	removed, added := a[h.OldStart:h.OldEnd], b[h.NewStart:h.NewEnd]
	switch {
	case len(removed) == 0 && len(added) == 0:
		return hunks
	case len(removed) == 0 || len(added) == 0 || len(removed)+len(added) == 2:
		return append(hunks, h)
	}
	for _, d := range lcs.DiffLines(removed, added) {
		hunks = append(hunks, Hunk{h.OldStart + d.Start, h.OldStart + d.End, h.NewStart + d.ReplStart, h.NewStart + d.ReplEnd})
	}
	return hunks
}

type linePair struct{ old, new int }

// uniquePairs returns the longest rising run of the lines that each side of h has once.
func uniquePairs(a, b []string, h Hunk) []linePair {
	const absent, repeated = -1, -2
	where := make(map[string]linePair, h.OldEnd-h.OldStart)
	for i := h.OldStart; i < h.OldEnd; i++ {
		if _, seen := where[a[i]]; seen {
			where[a[i]] = linePair{repeated, repeated}
		} else {
			where[a[i]] = linePair{i, absent}
		}
	}
	var pairs []linePair
	for j := h.NewStart; j < h.NewEnd; j++ {
		if pair, ok := where[b[j]]; ok && pair.new == absent {
			where[b[j]] = linePair{pair.old, j}
			pairs = append(pairs, linePair{pair.old, j})
		} else if ok {
			where[b[j]] = linePair{repeated, repeated}
		}
	}
	return longestRise(slices.DeleteFunc(pairs, func(pair linePair) bool { return where[b[pair.new]] != pair }))
}

// longestRise returns the most pairs, which rise in new, that also rise in old.
func longestRise(pairs []linePair) []linePair {
	var tails []int // tails[n] ends the lowest run of length n+1
	previous := make([]int, len(pairs))
	for i, pair := range pairs {
		n := sort.Search(len(tails), func(n int) bool { return pairs[tails[n]].old > pair.old })
		if n > 0 {
			previous[i] = tails[n-1]
		}
		if n == len(tails) {
			tails = append(tails, i)
		}
		tails[n] = i
	}
	run := make([]linePair, len(tails))
	for n := range slices.Backward(tails) {
		if run[n] = pairs[tails[n]]; n > 0 {
			tails[n-1] = previous[tails[n]]
		}
	}
	return run
}

// Apply returns the old version with only the chosen hunks applied.
func (d Diff) Apply(chosen func(hunk int) bool) []byte {
	out, next := []byte{}, 0
	for i, h := range d.Hunks {
		if chosen(i) {
			out = appendLines(appendLines(out, d.Old[next:h.OldStart]), d.New[h.NewStart:h.NewEnd])
			next = h.OldEnd
		}
	}
	return d.Encoding.Encode(appendLines(out, d.Old[next:]))
}

// appendLines never lets a line run into a former last line that had no end.
func appendLines(out []byte, lines []string) []byte {
	if len(lines) > 0 && len(out) > 0 && out[len(out)-1] != '\n' {
		if end := bytes.LastIndexByte(out, '\n'); end > 0 && out[end-1] == '\r' {
			out = append(out, '\r')
		}
		out = append(out, '\n')
	}
	for _, line := range lines {
		out = append(out, line...)
	}
	return out
}

// Unified returns one hunk in the form of diff -u, as valid UTF-8 with plain line ends.
func (d Diff) Unified(hunk int) string {
	const context = 3
	h := d.Hunks[hunk]
	above, below := min(context, h.OldStart), min(context, len(d.Old)-h.OldEnd)
	if hunk > 0 {
		above = min(above, h.OldStart-d.Hunks[hunk-1].OldEnd)
	}
	if hunk+1 < len(d.Hunks) {
		below = min(below, d.Hunks[hunk+1].OldStart-h.OldEnd)
	}
	span := func(start, end int) string {
		start, end = start-above, end+below
		return fmt.Sprintf("%d,%d", min(start+1, end), end-start)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "@@ -%s +%s @@\n", span(h.OldStart, h.OldEnd), span(h.NewStart, h.NewEnd))
	write := func(sign string, lines []string) {
		for _, line := range lines {
			text, ended := strings.CutSuffix(line, "\n")
			out.WriteString(sign + strings.TrimSuffix(text, "\r") + "\n")
			if !ended {
				out.WriteString(noNewlineNote + " at end of file\n")
			}
		}
	}
	write(" ", d.Old[h.OldStart-above:h.OldStart])
	write("-", d.Old[h.OldStart:h.OldEnd])
	write("+", d.New[h.NewStart:h.NewEnd])
	write(" ", d.Old[h.OldEnd:h.OldEnd+below])
	return strings.ToValidUTF8(out.String(), "\ufffd")
}
