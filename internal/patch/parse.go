// Package patch turns what a model asks for into exact changes to files, and
// compares and merges their versions. It does no I/O, and never changes a byte
// that it was not asked to change.
package patch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// MaxSize is the length of the longest patch.
const MaxSize = 64 << 20

const (
	beginMarker       = "*** Begin Patch"
	endMarker         = "*** End Patch"
	environmentMarker = "*** Environment ID:"
	addMarker         = "*** Add File:"
	deleteMarker      = "*** Delete File:"
	updateMarker      = "*** Update File:"
	moveMarker        = "*** Move to:"
	endOfFileMarker   = "*** End of File"
	noNewlineNote     = `\ No newline`
)

// A Patch is a list of operations on the files of one machine.
type Patch struct {
	// EnvironmentID is empty if the patch names no machine.
	EnvironmentID string
	operations    []operation
}

type operation struct {
	marker string // addMarker, deleteMarker or updateMarker
	path   string
	moveTo string
	data   []byte // of an added file
	chunks []chunk
}

// A chunk replaces one run of lines.
type chunk struct {
	anchors []string
	numbers *lineRange // from a header in the style of diff
	lines   []chunkLine
	atEnd   bool
	// finalNewline is set if diff's note says how the file should end.
	finalNewline *bool
}

// A lineRange is the "-start,count" of a header.
type lineRange struct{ start, count int }

type chunkLine struct {
	sign byte // ' ', '-' or '+'
	text string
	bare bool // an empty line, which may be context or mere spacing
}

// Parse reads a patch. It forgives every slip that leaves one meaning.
func Parse(text string) (*Patch, error) {
	if len(text) > MaxSize {
		return nil, errors.New("the patch is larger than the limit of 64 MiB")
	}
	if strings.Count(strings.TrimSuffix(text, "\n"), "\n") >= maxLines {
		return nil, errors.New("the patch has more than the limit of 2,000,000 lines")
	}
	p := &parser{lines: strings.Split(strings.TrimPrefix(text, byteOrderMark), "\n")}
	if err := p.unwrap(); err != nil {
		return nil, err
	}
	patch := &Patch{}
	for p.skipBlank(); p.more(); p.skipBlank() {
		if id, ok := p.header(environmentMarker); ok {
			if id == "" || patch.EnvironmentID != "" || len(patch.operations) > 0 {
				return nil, p.errorf("%q must name one environment, once, before the first file", environmentMarker)
			}
			patch.EnvironmentID = id
			p.next++
			continue
		}
		op, err := p.operation()
		if err != nil {
			return nil, err
		}
		patch.operations = append(patch.operations, op)
	}
	if len(patch.operations) == 0 {
		return nil, errors.New("the patch names no file")
	}
	return patch, nil
}

// A parser has lines[next:] left to read.
type parser struct {
	lines []string
	next  int
}

func (p *parser) more() bool { return p.next < len(p.lines) }

func (p *parser) line() string { return strings.TrimSuffix(p.lines[p.next], "\r") }

func (p *parser) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d of the patch: "+format, append([]any{p.next + 1}, args...)...)
}

func (p *parser) skipBlank() {
	for p.more() && strings.TrimSpace(p.line()) == "" {
		p.next++
	}
}

// header returns what follows marker on the current line.
func (p *parser) header(marker string) (string, bool) {
	if !p.more() {
		return "", false
	}
	rest, ok := strings.CutPrefix(strings.TrimSpace(p.line()), marker)
	return strings.TrimSpace(rest), ok
}

// unwrap leaves only what is between the two markers.
func (p *parser) unwrap() error {
	for {
		for len(p.lines) > p.next && strings.TrimSpace(p.lines[len(p.lines)-1]) == "" {
			p.lines = p.lines[:len(p.lines)-1]
		}
		if p.skipBlank(); !p.more() {
			return errors.New("the patch is empty")
		}
		opening := p.lines[p.next]
		closing := closerOf(strings.TrimSpace(opening))
		if closing == "" {
			return p.errorf("a patch starts with %q, not %s", beginMarker, quote(p.line()))
		}
		last := len(p.lines) - 1
		if last == p.next || strings.TrimSpace(p.lines[last]) != closing {
			return fmt.Errorf("the patch must end with %q, not %s; was it cut off?", closing, quote(p.lines[last]))
		}
		p.lines, p.next = p.lines[:last], p.next+1
		if closing == endMarker {
			indent, lineEnd, _ := strings.Cut(opening, beginMarker)
			normalize(p.lines[p.next:], indent, strings.HasSuffix(lineEnd, "\r"))
			return nil
		}
	}
}

// closerOf returns the line that ends what a marker, a Markdown fence or a heredoc opens.
func closerOf(opening string) string {
	if opening == beginMarker {
		return endMarker
	}
	for _, fence := range []string{"`", "~"} {
		if length := len(opening) - len(strings.TrimLeft(opening, fence)); length >= 3 {
			return opening[:length]
		}
	}
	command, tag, _ := strings.Cut(opening, "<<")
	if command = strings.TrimSpace(command); command == "" || isCommandName(command) {
		return strings.Trim(strings.TrimPrefix(tag, "-"), ` '"\`)
	}
	return ""
}

func isCommandName(word string) bool { return word == "apply_patch" || word == "applypatch" }

// normalize undoes what happened to the patch as a whole: indenting, and CRLF line ends.
func normalize(lines []string, indent string, crlf bool) {
	if slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) != "" && !strings.HasPrefix(line, indent) }) {
		indent = ""
	}
	for i, line := range lines {
		if lines[i] = strings.TrimPrefix(line, indent); crlf {
			lines[i] = strings.TrimSuffix(lines[i], "\r")
		}
	}
}

func (p *parser) operation() (op operation, err error) {
	for _, marker := range []string{addMarker, deleteMarker, updateMarker} {
		if path, ok := p.header(marker); ok {
			op.marker, op.path = marker, path
		}
	}
	if op.marker == "" {
		return op, p.errorf("expected %q, %q or %q, not %s", addMarker, deleteMarker, updateMarker, quote(p.line()))
	}
	if err := CheckName(op.path); err != nil {
		return op, p.errorf("%w", err)
	}
	p.next++
	switch op.marker {
	case addMarker:
		op.data, err = p.addedFile()
	case updateMarker:
		err = p.update(&op)
	}
	return op, err
}

// CheckName reports why a path that a model gave cannot mean a file.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the path is missing")
	case strings.ContainsRune(name, 0):
		return fmt.Errorf("%s is not a path", quote(name))
	case strings.HasSuffix(name, "/"):
		return fmt.Errorf("%s names a folder, not a file", name)
	case strings.HasPrefix(name, "~/"):
		return fmt.Errorf("%s: ~ is not expanded here; write the path in full", name)
	}
	return nil
}

func (p *parser) addedFile() ([]byte, error) {
	data, blanks := []byte{}, 0 // empty lines count only if more of the file follows
	for ; p.more(); p.next++ {
		text, added := strings.CutPrefix(p.lines[p.next], "+")
		switch {
		case added:
			data = append(append(append(data, strings.Repeat("\n", blanks)...), text...), '\n')
			blanks = 0
		case strings.TrimSpace(text) == "":
			blanks++
		case strings.HasPrefix(text, noNewlineNote):
			data = data[:max(len(data)-1, 0)]
			p.next++
			return data, nil
		case strings.TrimSpace(text) == endOfFileMarker:
			p.next++
			return data, nil
		case strings.HasPrefix(strings.TrimSpace(text), "*** "):
			return data, nil
		default:
			return nil, p.errorf("every line of an added file starts with +, but not %s", quote(text))
		}
	}
	return data, nil
}

func (p *parser) update(op *operation) error {
	if path, ok := p.header(moveMarker); ok {
		if err := CheckName(path); err != nil {
			return p.errorf("%w", err)
		}
		op.moveTo = path
		p.next++
	}
	for p.more() {
		c, err := p.chunk()
		if err != nil {
			return err
		}
		if len(c.lines) > 0 {
			op.chunks = append(op.chunks, c)
		}
		if p.more() && strings.HasPrefix(p.line(), "*** ") {
			break
		}
	}
	if len(op.chunks) == 0 && op.moveTo == "" {
		return p.errorf("the update of %s has no lines", op.path)
	}
	return nil
}

// chunk reads up to the next header.
func (p *parser) chunk() (c chunk, err error) {
	for ; p.more() && strings.HasPrefix(p.line(), "@@"); p.next++ {
		c.addHeader(p.line())
	}
	for ; p.more(); p.next++ {
		switch line := p.line(); {
		case line == "":
			c.lines = append(c.lines, chunkLine{sign: ' ', bare: true})
		case line[0] == ' ' || line[0] == '-' || line[0] == '+':
			c.lines = append(c.lines, chunkLine{sign: line[0], text: line[1:]})
		case strings.HasPrefix(line, noNewlineNote) && len(c.lines) > 0:
			c.atEnd, c.finalNewline = true, new(c.lines[len(c.lines)-1].sign == '-')
		case strings.TrimSpace(line) == endOfFileMarker:
			if c.atEnd = true; len(c.lines) == 0 {
				return c, p.errorf("%q follows no lines", endOfFileMarker)
			}
		case strings.HasPrefix(line, "@@"), strings.HasPrefix(line, "*** "):
			return c.withoutSpacing(), nil
		default:
			return c, p.errorf("every line of a chunk starts with a space, - or +, but not %s", quote(line))
		}
	}
	return c.withoutSpacing(), nil
}

// addHeader reads "@@ anchor", "@@ anchor @@" or "@@ -2,3 +2,3 @@ anchor".
func (c *chunk) addHeader(line string) {
	anchor := strings.TrimPrefix(line[len("@@"):], " ")
	numbers, rest, _ := strings.Cut(anchor, "@@")
	if ranges := strings.Fields(numbers); len(ranges) == 2 && parseRange(ranges[0], "-") != nil && parseRange(ranges[1], "+") != nil {
		c.numbers, anchor = parseRange(ranges[0], "-"), strings.TrimPrefix(rest, " ")
	}
	anchor = strings.TrimSuffix(strings.TrimRightFunc(anchor, unicode.IsSpace), " @@")
	if anchor != "" && anchor != "@@" {
		c.anchors = append(c.anchors, anchor)
	}
}

func parseRange(text, sign string) *lineRange {
	text, signed := strings.CutPrefix(text, sign)
	startText, countText, counted := strings.Cut(text, ",")
	if !counted {
		countText = "1"
	}
	start, startErr := strconv.ParseUint(startText, 10, 31)
	count, countErr := strconv.ParseUint(countText, 10, 31)
	if !signed || startErr != nil || countErr != nil {
		return nil
	}
	return &lineRange{int(start), int(count)}
}

// withoutSpacing drops the empty lines after a chunk that they cannot be
// context for: one that ends the file, or that has nothing else to look for.
func (c chunk) withoutSpacing() chunk {
	end := len(c.lines)
	for end > 0 && c.lines[end-1].bare {
		end--
	}
	if c.finalNewline != nil || !slices.ContainsFunc(c.lines[:end], func(line chunkLine) bool { return line.sign != '+' }) {
		c.lines = c.lines[:end]
	}
	return c
}

// quote shows a line in a message, cut to a length that a message can bear.
func quote(line string) string { return strconv.Quote(Clip(line, 200)) }
