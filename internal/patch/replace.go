package patch

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"agent-sidecar/internal/machine"
)

// A Replacement exchanges one exact piece of a file's text for another.
// Line ends count as alike, and keep the file's style.
type Replacement struct {
	Path string
	// Old must occur once, unless All is set. If it is empty, the file must be new or empty.
	Old, New string
	All      bool
	// Indivisible, if set, reports the offsets in a text at which no match may start or end.
	Indivisible func(text string, offset int) bool
}

// Paths implements Request.
func (r Replacement) Paths(cwd machine.Path) []machine.Path {
	return []machine.Path{cwd.Resolve(r.Path)}
}

// Plan implements Request.
func (r Replacement) Plan(cwd machine.Path, files []machine.File) (Set, error) {
	if err := CheckName(r.Path); err != nil {
		return nil, err
	}
	d := newDraft(cwd, files)
	err := d.update(r.Path, func(data []byte) ([]byte, []string, error) {
		data, err := r.apply(data)
		return data, nil, err
	})
	if _, missing := errors.AsType[MissingError](err); missing && r.Old == "" {
		err = d.add(r.Path, []byte(r.New))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.Path, err)
	}
	return d.set(), nil
}

func (r Replacement) apply(data []byte) ([]byte, error) {
	t, err := readText(data)
	if err != nil {
		return nil, err
	}
	whole := strings.Join(t.lines, "\n")
	if len(t.lines) > 0 && t.endsInNewline() {
		whole += "\n"
	}
	old := strings.ReplaceAll(strings.TrimPrefix(r.Old, t.mark), "\r\n", "\n")
	replacement := strings.ReplaceAll(r.New, "\r\n", "\n")
	first, last, count := -1, -1, 0
	for at := range r.matches(whole, old, 0) {
		if count++; count == 1 {
			first = at
		}
	}
	for at := range r.matches(whole, old, first+1) { // another may overlap the first
		last = at
	}
	switch {
	case old == "" && whole != "":
		return nil, errors.New("it exists already; give the text to replace")
	case tooManyLines([]byte(old)):
		return nil, fmt.Errorf("the text to replace: %w", errTooManyLines)
	case first < 0:
		s := searcher{lines: t.lines}
		return nil, fmt.Errorf("the text to replace was not found%s", s.nearestLines(strings.Split(strings.TrimSuffix(old, "\n"), "\n")))
	case !r.All && last > first:
		lineOf := func(offset int) int { return strings.Count(whole[:offset], "\n") + 1 }
		return nil, fmt.Errorf("the text to replace occurs more than once, first at line %d and last at line %d; include more of the text around it, or replace all",
			lineOf(first), lineOf(last))
	case !t.utf8 && mayHalveACharacter(whole, old):
		return nil, errors.New("it is not UTF-8, and where the text to replace starts, that may be half of a character; start it elsewhere, or use a command")
	case len(whole)+count*(len(replacement)-len(old)) > machine.MaxFileSize:
		return nil, machine.ErrTooLarge
	}
	if line, found := leavesItsBlock(whole, old, replacement); found {
		return nil, fmt.Errorf("the new text has lines that are indented less than %s, and would leave its block. "+
			"Give both texts from the start of that line, with the whole indentation", quote(line))
	}
	if err := t.admits(replacement); err != nil {
		return nil, err
	}
	whole = r.replaceAll(whole, old, replacement)
	if tooManyLines([]byte(whole)) { // before it is split into them
		return nil, errTooManyLines
	}
	return t.become(whole), nil
}

// matches yields each offset of old in whole, starting at from. They do not overlap.
func (r Replacement) matches(whole, old string, from int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for next := from; next <= len(whole); {
			skipped := strings.Index(whole[next:], old)
			if skipped < 0 {
				return
			}
			at := next + skipped
			if r.Indivisible != nil && (r.Indivisible(whole, at) || r.Indivisible(whole, at+len(old))) {
				next = at + 1
				continue
			}
			if !yield(at) || old == "" {
				return
			}
			next = at + len(old)
		}
	}
}

func (r Replacement) replaceAll(whole, old, replacement string) string {
	var out strings.Builder
	done := 0
	for at := range r.matches(whole, old, 0) {
		out.WriteString(whole[done:at])
		out.WriteString(replacement)
		done = at + len(old)
	}
	return out.String() + whole[done:]
}

// mayHalveACharacter reports whether old occurs in whole directly after a byte
// beyond ASCII. In GBK, Big5 and Shift JIS, a character can end in a byte from @ on.
func mayHalveACharacter(whole, old string) bool {
	if old == "" || old[0] < '@' {
		return false
	}
	for {
		before, after, found := strings.Cut(whole, old)
		if !found || before != "" && before[len(before)-1] >= utf8.RuneSelf {
			return found
		}
		whole = after
	}
}
