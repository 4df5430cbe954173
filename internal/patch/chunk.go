package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// applyChunks returns data with the chunks applied, and notes on the guesses that
// this took. They match the original text, in order and without overlap.
// Where nests is set, the indentation of a line says which block it is in.
func applyChunks(data []byte, chunks []chunk, nests bool) (result []byte, notes []string, err error) {
	t, err := readText(data)
	if err != nil {
		return nil, nil, err
	}
	l := locator{searcher: &searcher{lines: t.lines}}
	for _, c := range chunks {
		l.parts = append(l.parts, c.anchors...)
	}
	var splices, appended []splice
	var finalNewline *bool
	for i, c := range chunks {
		for _, line := range c.lines {
			if err := t.admits(line.text); err != nil && line.sign == '+' {
				return nil, nil, err
			}
		}
		if c.finalNewline != nil {
			finalNewline = c.finalNewline
		}
		if c.appends() {
			appended = append(appended, c.splices(len(t.lines))...)
			continue
		}
		from, reindented := l.end, false
		c, at, err := l.locate(c)
		if err == nil && nests {
			c, reindented, err = c.nested(t.lines, at)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("chunk %d of %d: %w", i+1, len(chunks), err)
		}
		splices = append(splices, c.splices(at)...)
		if reindented {
			notes = append(notes, fmt.Sprintf("chunk %d was indented differently from line %d, so its new lines were indented to match the file", i+1, at+1))
		}
		if other := l.rival(c, from, at); other >= 0 {
			notes = append(notes, fmt.Sprintf("chunk %d fits more than one place. It was applied at line %d of the old text, not at line %d; check that this is the place you meant", i+1, at+1, other+1))
		}
	}
	return t.rewrite(append(splices, appended...), finalNewline), notes, nil
}

// old returns the lines that c expects to find.
func (c chunk) old() (lines []string) {
	for _, line := range c.lines {
		if line.sign != '+' {
			lines = append(lines, line.text)
		}
	}
	return lines
}

// appends reports whether c only adds lines, and names no place but the end.
func (c chunk) appends() bool {
	return len(c.old()) == 0 && (c.atEnd || len(c.anchors) == 0 && c.numbers == nil)
}

// splices returns what c changes if its old lines start at the given one. Context keeps the file's bytes.
func (c chunk) splices(at int) (splices []splice) {
	for i, line := range c.lines {
		if line.sign == ' ' {
			at++
			continue
		}
		if i == 0 || c.lines[i-1].sign == ' ' {
			splices = append(splices, splice{start: at, end: at})
		}
		if s := &splices[len(splices)-1]; line.sign == '+' {
			s.lines = append(s.lines, line.text)
		} else {
			at++
			s.end = at
		}
	}
	return splices
}

// withoutFinalBlanks returns c less the empty context that it ends with, unless that is all its context.
func (c chunk) withoutFinalBlanks() (chunk, bool) {
	shorter := c
	for n := len(c.lines); n > 0 && c.lines[n-1].sign == ' ' && c.lines[n-1].text == ""; n-- {
		shorter.lines = c.lines[:n-1]
	}
	return shorter, len(shorter.lines) < len(c.lines) && len(shorter.old()) > 0
}

// A locator finds the chunks of one file in turn.
type locator struct {
	*searcher
	// The previous chunk had these anchors, and matched lines[start:end].
	anchors    []string
	start, end int
}

// locate returns where c's old lines start, and c in the form that matched.
func (l *locator) locate(c chunk) (chunk, int, error) {
	at, err := l.find(c)
	if shorter, ok := c.withoutFinalBlanks(); err != nil && ok {
		c = shorter
		at, err = l.find(c)
	}
	if errors.Is(err, errNoMatch) {
		err = l.explain(c)
	}
	if miss, ok := errors.AsType[missingAnchor](err); ok {
		err = fmt.Errorf("%w%s", err, l.nearestLines([]string{string(miss)}))
	}
	if err != nil {
		return c, 0, err
	}
	if len(c.anchors) > 0 {
		l.anchors = c.anchors
	}
	l.start, l.end = at, at+len(c.old())
	return c, at, nil
}

// rival returns another line, from a given one on, where c fits as well as it does at its own, or -1.
func (l *locator) rival(c chunk, from, at int) int {
	old := c.old()
	if len(old) == 0 || c.atEnd || c.numbers != nil && c.numbers.start-1 == at {
		return -1
	}
	for r := range rungs {
		n := l.view(r).needle(old)
		if !n.isAt(at) {
			continue
		}
		if other := n.first(at + 1); other >= 0 || c.numbers == nil {
			return other
		}
		return n.search(from, at-1, backward) // only line numbers pass over a match
	}
	return -1
}

var errNoMatch = errors.New("no match")

type missingAnchor string

func (a missingAnchor) Error() string {
	return fmt.Sprintf("the anchor %s was not found (anchors and chunks must be in the file's order)", quote(string(a)))
}

func (l *locator) find(c chunk) (int, error) {
	old := c.old()
	if c.numbers != nil && !c.atEnd {
		if at := c.numbers.start; len(old) == 0 && c.numbers.count == 0 && l.end <= at && at <= len(l.lines) {
			return at, nil
		}
		if at := c.numbers.start - 1; len(old) > 0 && at >= l.end && l.view(exact).needle(old).isAt(at) {
			return at, nil
		}
	}
	at, err := l.findBelow(c, c.anchors, l.end, -1)
	// Anchors that were said before, or that diff puts after its numbers, only say where we are.
	if err != nil && len(old) > 0 && len(c.anchors) > 0 && (c.numbers != nil || slices.Equal(c.anchors, l.anchors)) {
		if at, retryErr := l.findBelow(c, nil, l.end, -1); retryErr == nil {
			return at, nil
		}
	}
	return at, err
}

// findBelow follows anchors down from a line, and then finds c. The line of
// the last anchor so far is anchored, or -1.
func (l *locator) findBelow(c chunk, anchors []string, from, anchored int) (int, error) {
	for ; len(anchors) > 0; anchors = anchors[1:] {
		if at := l.first(anchors[:1], from); at >= 0 {
			from, anchored = at+1, at
		} else if l.passed(anchors[0]) {
			anchored = -1
		} else {
			return l.findBelowPart(c, anchors, from)
		}
	}
	old := c.old()
	if len(old) == 0 {
		if anchored < 0 {
			return 0, errors.New("it is not clear where its lines go; add a line of context")
		}
		return from, nil
	}
	at := l.climb(old, func(n needle) (at int) {
		switch last := len(l.lines) - len(old); {
		case c.atEnd && (last >= from || last == anchored) && n.isAt(last):
			return last
		case c.atEnd:
			return -1
		case c.numbers != nil && anchored < 0:
			at = n.nearest(from, c.numbers.start-1)
		default:
			at = n.first(from)
		}
		if at < 0 && n.isAt(anchored) { // the anchor is repeated as the first line
			return anchored
		}
		return at
	})
	if at < 0 {
		return 0, errNoMatch
	}
	return at, nil
}

// passed reports whether the previous chunk had this anchor too, or ran over it.
func (l *locator) passed(anchor string) bool {
	folded := typography.normalize(anchor)
	return slices.Contains(l.anchors, anchor) ||
		slices.ContainsFunc(l.lines[l.start:l.end], func(line string) bool { return typography.normalize(line) == folded })
}

// findBelowPart takes the first anchor for part of a line. That is a guess, so
// it counts only if no other line with that part leads to another place.
func (l *locator) findBelowPart(c chunk, anchors []string, from int) (int, error) {
	const deepest = 8 // each level doubles the work
	guess := l.containing(anchors[0], from)
	if guess < 0 || len(anchors) > deepest {
		return 0, missingAnchor(anchors[0])
	}
	at, err := l.findBelow(c, anchors[1:], guess+1, guess)
	if err != nil {
		return 0, err
	}
	if rival := l.containing(anchors[0], max(at, guess+1)); rival >= 0 {
		if other, err := l.findBelow(c, anchors[1:], rival+1, rival); err == nil && other != at {
			return 0, fmt.Errorf("the anchor %s fits line %d and line %d; give the whole line", quote(anchors[0]), guess+1, rival+1)
		}
	}
	return at, nil
}

// explain says why c's lines were not found, so that the model can mend its patch.
func (l *locator) explain(c chunk) error {
	old := c.old()
	switch at := l.first(old, 0); {
	case at >= 0 && c.atEnd:
		return fmt.Errorf("its lines are at line %d, not at the end of the file", at+1)
	case at >= 0:
		return fmt.Errorf("its lines are at line %d, above its anchor or the end of the chunk before it; chunks must be in the file's order and not overlap", at+1)
	default:
		return fmt.Errorf("its lines were not found%s", l.nearestLines(old))
	}
}

// nearestLines shows the part of the file that is most like want.
func (s *searcher) nearestLines(want []string) string {
	const margin, most = 2, 30
	if len(s.lines) == 0 {
		return ". The file is empty."
	}
	v := s.view(typography)
	n := v.needle(want)
	at := n.likeliest()
	differs := 0
	for differs < len(want)-1 && at+differs >= 0 && at+differs < v.count() && v.line(at+differs) == n.lines[differs] {
		differs++
	}
	var out strings.Builder
	fmt.Fprintf(&out, ". Expected %s; the nearest lines are:", quote(want[differs]))
	first := max(at-margin, at+differs-most/2, 0)
	for i := first; i < min(at+len(want)+margin, first+most, len(s.lines)); i++ {
		fmt.Fprintf(&out, "\n%6d\t%s", i+1, Clip(s.lines[i], 300))
	}
	return out.String()
}

// likeliest returns where n would start if most of its text were right. It may be above the first line.
func (n needle) likeliest() (best int) {
	index := make(map[string]int, len(n.lines))
	longest := 0
	for i, line := range slices.Backward(n.lines) {
		if index[line] = i; len(line) >= len(n.lines[longest]) {
			longest = i
		}
	}
	votes := map[int]int{}
	for i := range n.count() {
		at, weight := i-longest, likeness(n.line(i), n.lines[longest])
		if j, ok := index[n.line(i)]; ok {
			at, weight = i-j, len(n.line(i))
		}
		if weight > 0 {
			if votes[at] += weight; votes[at] > votes[best] {
				best = at
			}
		}
	}
	return best
}

// likeness is how many bytes a and b share at their two ends.
func likeness(a, b string) (shared int) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b, shared = a[1:], b[1:], shared+1
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b, shared = a[:len(a)-1], b[:len(b)-1], shared+1
	}
	return shared
}

// Clip returns a line as valid UTF-8, cut to a number of characters.
// Each stray byte becomes one U+FFFD, which a chunk's context then matches.
func Clip(line string, length int) string {
	var out strings.Builder
	for _, r := range line {
		if length--; length < 0 {
			return out.String() + "…"
		}
		out.WriteRune(r)
	}
	return out.String()
}
