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
	views [rungs]*view
	words map[string][]int // the lines that have each word
}

// A view is the file as one rung sees it, in one string for the sake of strings.Index.
type view struct {
	rung   rung
	joined string         // each line follows a newline, and a newline ends it all
	starts []int          // of those newlines
	last   map[string]int // where each line last occurs; built at the first miss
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

// latestStart keeps most searches from reading the rest of the file again.
func (n needle) latestStart() int {
	latest := n.count() - len(n.lines)
	if n.last == nil {
		return latest
	}
	for i, line := range n.lines {
		last, ok := n.last[line]
		if !ok {
			return -1
		}
		latest = min(latest, last-i)
	}
	return latest
}

// search returns the match that index picks among those that start in [from, to], or -1.
func (n needle) search(from, to int, index func(s, substr string) int) int {
	to = min(to, n.latestStart())
	if from < 0 || from > to {
		return -1
	}
	offset := index(n.view.joined[n.starts[from]:n.starts[to+len(n.lines)]+1], n.joined)
	if offset >= 0 {
		line, _ := slices.BinarySearch(n.starts, n.starts[from]+offset)
		return line
	}
	if n.last == nil && from < to {
		n.last = make(map[string]int, n.count())
		for i := range n.count() {
			n.last[n.line(i)] = i
		}
	}
	return -1
}

func (n needle) first(from int) int { return n.search(from, n.count(), strings.Index) }

func (n needle) isAt(line int) bool { return n.search(line, line, strings.Index) >= 0 }

// nearest returns the match at or after from that is closest to target.
func (n needle) nearest(from, target int) int {
	before := n.search(from, target, strings.LastIndex)
	if before < 0 {
		return n.first(max(from, target))
	}
	if after := n.search(target, 2*target-before-1, strings.Index); after >= 0 {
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

// containing returns the lines, from a given one on, that have part in them as whole words.
func (s *searcher) containing(part string, from int) (found []int) {
	v := s.view(typography)
	if s.words == nil {
		s.words = map[string][]int{}
		for i := range v.count() {
			for word := range strings.FieldsFuncSeq(v.line(i), partsWords) {
				if lines := s.words[word]; len(lines) == 0 || lines[len(lines)-1] != i {
					s.words[word] = append(lines, i)
				}
			}
		}
	}
	part = typography.normalize(part)
	words := strings.FieldsFunc(part, partsWords)
	if len(words) == 0 {
		return nil
	}
	candidates := s.words[slices.MinFunc(words, func(a, b string) int { return len(s.words[a]) - len(s.words[b]) })]
	start, _ := slices.BinarySearch(candidates, from)
	for _, i := range candidates[start:] {
		lacks := func(word string) bool { _, ok := slices.BinarySearch(s.words[word], i); return !ok }
		if strings.Contains(v.line(i), part) && !slices.ContainsFunc(words, lacks) {
			found = append(found, i)
		}
	}
	return found
}

func partsWords(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
