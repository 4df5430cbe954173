package patch

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Combine is Merge for when neither side may lose. Changes to the same lines are
// merged word by word. If they clash there too, both versions are kept between
// conflict markers, as git does it, and clean is false. It fails for what is not text, or has yet to be decoded.
func Combine(base, ours, theirs []byte, ourLabel, theirLabel string) (merged []byte, clean bool, err error) {
	if err := cmp.Or(checkText(base), checkText(ours), checkText(theirs)); err != nil {
		return nil, false, err
	}
	eol := "\n"
	if bytes.Contains(ours, []byte("\r\n")) {
		eol = "\r\n"
	}
	ended := func(text string) string {
		if text == "" || strings.HasSuffix(text, "\n") {
			return text
		}
		return text + eol
	}
	a, b := Compare(base, ours), Compare(base, theirs)
	next, clean := 0, true
	for len(a.Hunks)+len(b.Hunks) > 0 {
		span, n, m := nextSpan(a.Hunks, b.Hunks)
		old := strings.Join(a.Old[span.OldStart:span.OldEnd], "")
		mine, other := a.takeSpan(span, n), b.takeSpan(span, m)
		text, ok := mergeWords(old, mine, other)
		if !ok {
			text, clean = "<<<<<<< "+ourLabel+eol+ended(mine)+"======="+eol+ended(other)+">>>>>>> "+theirLabel+eol, false
		}
		merged, next = append(appendLines(merged, a.Old[next:span.OldStart]), text...), span.OldEnd
	}
	return appendLines(merged, a.Old[next:]), clean, nil
}

// nextSpan returns the old lines of the first hunk and of those that overlap it, directly
// or through others, and how many hunks of each side that takes.
func nextSpan(a, b []Hunk) (span Hunk, n, m int) {
	if len(b) == 0 || len(a) > 0 && cmp.Or(a[0].OldStart-b[0].OldStart, a[0].OldEnd-b[0].OldEnd) <= 0 {
		span, n = a[0], 1
	} else {
		span, m = b[0], 1
	}
	for {
		switch {
		case n < len(a) && a[n].overlaps(span):
			span.OldEnd, n = max(span.OldEnd, a[n].OldEnd), n+1
		case m < len(b) && b[m].overlaps(span):
			span.OldEnd, m = max(span.OldEnd, b[m].OldEnd), m+1
		default:
			return span, n, m
		}
	}
}

// takeSpan removes the first n hunks, and returns what they make of the old lines of span.
func (d *Diff) takeSpan(span Hunk, n int) string {
	var text []byte
	next := span.OldStart
	for _, h := range d.Hunks[:n] {
		text, next = appendLines(appendLines(text, d.Old[next:h.OldStart]), d.New[h.NewStart:h.NewEnd]), h.OldEnd
	}
	d.Hunks = d.Hunks[n:]
	return string(appendLines(text, d.Old[next:span.OldEnd]))
}

// mergeWords is Merge with each word, and each other character, for a line.
func mergeWords(base, ours, theirs string) (merged string, clean bool) {
	const longest = 64 << 10
	switch {
	case base == theirs, ours == theirs:
		return ours, true
	case base == ours:
		return theirs, true
	case max(len(base), len(ours), len(theirs)) > longest, slices.Contains([]string{ours, theirs}, ""):
		return "", false
	}
	word := regexp.MustCompile(`(?s)[\pL\pN_]+|\r\n|.`)
	split := func(text string) (lines []byte) {
		for _, token := range word.FindAllString(text, -1) {
			lines = append(strconv.AppendQuote(lines, token), '\n')
		}
		return lines
	}
	lines, clean := Merge(split(base), split(ours), split(theirs))
	var text strings.Builder
	for line := range strings.Lines(string(lines)) {
		token, _ := strconv.Unquote(strings.TrimSuffix(line, "\n"))
		text.WriteString(token)
	}
	return text.String(), clean
}
