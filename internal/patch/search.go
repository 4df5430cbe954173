package patch

import (
	"slices"
	"strings"
	"unicode"
)

// A rung of the ladder is a way to compare lines. Each forgives more than the one before.
type rung int

const (
	exact rung = iota
	trailingSpace
	surroundingSpace
	typography
	rungs
)

func (r rung) normalize(line string) string {
	switch r {
	case exact:
		return line
	case trailingSpace:
		return strings.TrimRightFunc(line, unicode.IsSpace)
	case surroundingSpace:
		return strings.TrimSpace(line)
	default:
		return strings.TrimSpace(strings.Map(plain, strings.TrimPrefix(line, byteOrderMark)))
	}
}

// plain returns what a model is apt to type for r. Mapping also turns each
// byte that is not UTF-8 into U+FFFD, which is how the model was shown it.
func plain(r rune) rune {
	switch {
	case r >= '\u2010' && r <= '\u2015', r == '\u2212':
		return '-'
	case r >= '\u2018' && r <= '\u201b':
		return '\''
	case r >= '\u201c' && r <= '\u201f':
		return '"'
	case r >= '\u2002' && r <= '\u200a', r == '\u00a0', r == '\u202f', r == '\u205f', r == '\u3000':
		return ' '
	default:
		return r
	}
}

// A searcher finds runs of lines in a file. It indexes the file only as far as
// a patch needs, and so that many chunks cost little more than one.
type searcher struct {
	lines []string
	parts []string // all that containing may be asked for
	views [rungs]*view
	words map[string][]int // the lines that have each word of parts
}

// A view is the file as one rung sees it, in one string for the sake of strings.Index.
type view struct {
	rung    rung
	joined  string    // each line follows a newline, and a newline ends it all
	starts  []int     // of those newlines
	scanned int       // bytes, by all searches so far
	index   *runIndex // built once scanning has cost about as much as that does
}

func (s *searcher) view(r rung) *view {
	if s.views[r] == nil {
		v := &view{rung: r, starts: make([]int, 0, len(s.lines)+1)}
		var joined strings.Builder
		for _, line := range s.lines {
			v.starts = append(v.starts, joined.Len())
			joined.WriteByte('\n')
			joined.WriteString(r.normalize(line))
		}
		v.starts = append(v.starts, joined.Len())
		joined.WriteByte('\n')
		v.joined, s.views[r] = joined.String(), v
	}
	return s.views[r]
}

func (v *view) count() int { return len(v.starts) - 1 }

func (v *view) line(i int) string { return v.joined[v.starts[i]+1 : v.starts[i+1]] }

// A needle is a run of lines to look for in one view.
type needle struct {
	*view
	lines  []string
	joined string
}

func (v *view) needle(lines []string) needle {
	n := needle{view: v, lines: make([]string, len(lines))}
	for i, line := range lines {
		n.lines[i] = v.rung.normalize(line)
	}
	n.joined = "\n" + strings.Join(n.lines, "\n") + "\n"
	return n
}

type direction bool

const forward, backward direction = false, true

// search returns the first match that it meets among those that start in [from, to], or -1.
func (n needle) search(from, to int, d direction) int {
	const scansPerIndex = 2
	if to = min(to, n.count()-len(n.lines)); from > to {
		return -1
	}
	if n.scanned < scansPerIndex*len(n.view.joined) {
		return n.scan(from, to, d)
	}
	if n.index == nil {
		n.index = newRunIndex(n.view)
	}
	candidates, order := n.index.candidates(n.lines), slices.All[[]int]
	if d == backward {
		order = slices.Backward
	}
	start, _ := slices.BinarySearch(candidates, from)
	end, _ := slices.BinarySearch(candidates, to+1)
	for _, at := range order(candidates[start:end]) {
		if n.isAt(at) {
			return at
		}
	}
	return -1
}

func (n needle) scan(from, to int, d direction) int {
	part, find := n.view.joined[n.starts[from]:n.starts[to+len(n.lines)]+1], strings.Index
	if d == backward {
		find = strings.LastIndex
	}
	offset := find(part, n.joined)
	switch {
	case offset < 0:
		n.scanned += len(part)
		return -1
	case d == backward:
		n.scanned += len(part) - offset
	default:
		n.scanned += offset
	}
	line, _ := slices.BinarySearch(n.starts, n.starts[from]+offset)
	return line
}

func (n needle) first(from int) int { return n.search(from, n.count(), forward) }

func (n needle) isAt(line int) bool {
	return 0 <= line && line < n.count() && strings.HasPrefix(n.view.joined[n.starts[line]:], n.joined)
}

// nearest returns the match at or after from that is closest to target.
func (n needle) nearest(from, target int) int {
	before := n.search(from, target, backward)
	if before < 0 {
		return n.first(max(from, target))
	}
	if after := n.search(target, 2*target-before-1, forward); after >= 0 {
		return after
	}
	return before
}

// climb tries each rung over the whole file before the next, and returns the first line that pick accepts.
func (s *searcher) climb(lines []string, pick func(needle) int) int {
	for r := range rungs {
		if at := pick(s.view(r).needle(lines)); at >= 0 {
			return at
		}
	}
	return -1
}

func (s *searcher) first(lines []string, from int) int {
	return s.climb(lines, func(n needle) int { return n.first(from) })
}

// containing returns the first line, from a given one on, that has part in it as whole words, or -1.
func (s *searcher) containing(part string, from int) int {
	v := s.view(typography)
	if s.words == nil {
		s.indexWords(v)
	}
	part = typography.normalize(part)
	words := strings.FieldsFunc(part, partsWords)
	if len(words) == 0 {
		return -1
	}
	candidates := s.words[slices.MinFunc(words, func(a, b string) int { return len(s.words[a]) - len(s.words[b]) })]
	start, _ := slices.BinarySearch(candidates, from)
	for _, i := range candidates[start:] {
		lacks := func(word string) bool { _, ok := slices.BinarySearch(s.words[word], i); return !ok }
		if strings.Contains(v.line(i), part) && !slices.ContainsFunc(words, lacks) {
			return i
		}
	}
	return -1
}

// indexWords leaves out the words that no part has, of which a file of data may have millions.
func (s *searcher) indexWords(v *view) {
	s.words = map[string][]int{}
	for _, part := range s.parts {
		for word := range strings.FieldsFuncSeq(typography.normalize(part), partsWords) {
			s.words[word] = nil
		}
	}
	for i := range v.count() {
		for word := range strings.FieldsFuncSeq(v.line(i), partsWords) {
			if lines, wanted := s.words[word]; wanted && (len(lines) == 0 || lines[len(lines)-1] != i) {
				s.words[word] = append(lines, i)
			}
		}
	}
}

func partsWords(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
