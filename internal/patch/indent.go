package patch

import (
	"fmt"
	"slices"
	"strings"
)

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

// An indentPair is the indentation of one line, as a chunk wrote it and as the file has it.
type indentPair struct {
	written, actual string
	removed         bool
	line            int // from 0
}

func (p indentPair) differs() bool { return p.written != p.actual }

// indentPairs compares c with the lines that it matched, which start at the given one.
func (c chunk) indentPairs(lines []string, at int) (pairs []indentPair) {
	for _, line := range c.lines {
		if line.sign == '+' {
			continue
		}
		if !isBlank(line.text) {
			pairs = append(pairs, indentPair{indentOf(line.text), indentOf(lines[at]), line.sign == '-', at})
		}
		at++
	}
	return pairs
}

// nested returns c with its new lines indented to suit the lines that it
// matched. As written, the new lines of a chunk that has the indentation wrong
// would leave their block. It fails if it cannot tell which block is meant.
func (c chunk) nested(lines []string, at int) (nested chunk, changed bool, err error) {
	pairs := c.indentPairs(lines, at)
	if len(pairs) == 0 {
		return c, false, c.checkInsertion(lines, at)
	}
	removed := slices.DeleteFunc(slices.Clone(pairs), func(p indentPair) bool { return !p.removed })
	wrong := slices.IndexFunc(pairs, indentPair.differs)
	if wrong < 0 || len(removed) > 0 && !slices.ContainsFunc(removed, indentPair.differs) {
		return c, false, nil // at most its context is off, and that keeps the file's bytes
	}
	added := map[string]string{} // from each indentation of the new lines to the right one
	for _, line := range c.lines {
		if line.sign == '+' && !isBlank(line.text) {
			added[indentOf(line.text)] = indentOf(line.text)
		}
	}
	if !correctIndents(added, pairs) {
		line := pairs[wrong].line
		return c, false, fmt.Errorf("its lines are at line %d, but are indented differently there, so it is not clear which block its new lines belong to. "+
			"Copy the file's indentation; line %d is %s", at+1, line+1, quote(lines[line]))
	}
	c.lines = slices.Clone(c.lines)
	for i, line := range c.lines {
		if indent := indentOf(line.text); line.sign == '+' && !isBlank(line.text) && added[indent] != indent {
			c.lines[i].text, changed = added[indent]+line.text[len(indent):], true
		}
	}
	return c, changed, nil
}

// checkInsertion refuses a chunk that only an anchor places, if its new lines start to the
// left of the block that they land in. It has no old lines to show how far off they are.
func (c chunk) checkInsertion(lines []string, at int) error {
	first := slices.IndexFunc(c.lines, func(line chunkLine) bool { return !isBlank(line.text) })
	if first < 0 || len(c.anchors) == 0 || c.numbers != nil && c.numbers.start == at || at == 0 {
		return nil
	}
	depth := func(line int) int { return len(indentOf(lines[line])) }
	written, above := len(indentOf(c.lines[first].text)), at-1
	// An anchor that has the file's indentation shows that a step to the left is meant.
	deliberate := len(indentOf(c.anchors[len(c.anchors)-1])) == depth(above)

	below := at + slices.IndexFunc(lines[at:], func(line string) bool { return !isBlank(line) })
	neighbour := above
	switch {
	case below >= at && written < depth(below) && (depth(below) > depth(above) || !deliberate):
		neighbour = below
	case first > 0 || deliberate || written >= depth(above):
		return nil
	}
	return fmt.Errorf("its new lines are indented less than line %d, so they would leave its block. "+
		"Copy the file's indentation, or add a line of context if that is meant; line %[1]d is %s", neighbour+1, quote(lines[neighbour]))
}

// correctIndents sets each value of added to what its key stands for in the file, and reports whether it could.
func correctIndents(added map[string]string, pairs []indentPair) bool {
	known, mistaken := map[string]bool{}, false
	for _, p := range pairs {
		if indent, used := added[p.written]; used {
			if known[p.written] && indent != p.actual {
				return false
			}
			added[p.written], known[p.written] = p.actual, true
			mistaken = mistaken || p.differs()
		}
	}
	if len(known) == len(added) || len(known) > 0 && !mistaken {
		return true
	}
	convert, ok := conversion(pairs)
	for indent := range added {
		if len(known) == 0 && strings.HasPrefix(indent, "\t") && !slices.ContainsFunc(pairs, func(p indentPair) bool { return !p.spacesForTabs() }) {
			continue // only the old lines were written with spaces
		}
		// With no indentation in common, the new lines may be right as they are, or as wrong as the old.
		if !ok || len(known) == 0 {
			return false
		}
		if added[indent], ok = convert(indent); !ok {
			return false
		}
	}
	return true
}

func (p indentPair) spacesForTabs() bool {
	return strings.Trim(p.written, " ") == "" && strings.Trim(p.actual, "\t") == "" && (p.written == "") == (p.actual == "")
}

// conversion finds one mistake that explains all the pairs: a shift to either side, or spaces and tabs exchanged.
func conversion(pairs []indentPair) (convert func(string) (string, bool), ok bool) {
	first := pairs[0]
	candidates := []func(string) (string, bool){
		func(indent string) (string, bool) {
			indent = strings.TrimSuffix(first.actual, first.written) + indent
			return indent, !strings.Contains(indent, " ") || !strings.Contains(indent, "\t")
		},
		func(indent string) (string, bool) {
			return strings.CutPrefix(indent, strings.TrimSuffix(first.written, first.actual))
		},
	}
	for _, tab := range []string{"  ", "    ", "        "} {
		candidates = append(candidates,
			func(indent string) (string, bool) { return strings.ReplaceAll(indent, tab, "\t"), true },
			func(indent string) (string, bool) { return strings.ReplaceAll(indent, "\t", tab), true })
	}
	for _, convert := range candidates {
		contradicts := func(p indentPair) bool { indent, ok := convert(p.written); return !ok || indent != p.actual }
		if !slices.ContainsFunc(pairs, contradicts) {
			return convert, true
		}
	}
	return nil, false
}

// leavesItsBlock returns a line of whole where old starts within the indentation or
// right after it, if the replacement goes on with a line that is indented less.
func leavesItsBlock(whole, old, replacement string) (line string, found bool) {
	_, rest, _ := strings.Cut(replacement, "\n")
	if isBlank(old) || strings.Contains(strings.TrimSuffix(old, "\n"), "\n") { // a second line shows the true indentation
		return "", false
	}
	least := -1
	for next := range strings.Lines(rest) {
		if depth := len(indentOf(next)); !isBlank(next) && (least < 0 || depth < least) {
			least = depth
		}
	}
	if least < 0 {
		return "", false
	}
	for line := range strings.Lines(whole) {
		if at, depth := strings.Index(line, old), len(indentOf(line)); 0 < at && at <= depth && least < depth {
			return strings.TrimSuffix(line, "\n"), true
		}
	}
	return "", false
}
