package patch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// A text is a file as a model sees it: lines without their ends or a byte order mark.
type text struct {
	mark  string
	lines []string
	ends  []string // the last is empty if the file has no final newline
	utf8  bool     // once it is decoded

	encoding Encoding
}

// maxLines bounds the memory for a file or a patch of short lines, each of which takes a few words.
const maxLines = 2_000_000

var errTooManyLines = errors.New("it has more than the limit of 2,000,000 lines; use a command")

// lineSeparator is LF, unless there is none: only then is a lone CR more than a character.
func lineSeparator(data []byte) string {
	if bytes.IndexByte(data, '\n') < 0 {
		return "\r"
	}
	return "\n"
}

func tooManyLines(data []byte) bool {
	return len(data) > maxLines && bytes.Count(data[:len(data)-1], []byte(lineSeparator(data))) >= maxLines
}

// checkText reports why what Decode has returned cannot be changed line by line without damage.
func checkText(text []byte) error {
	if err := checkEncoding(text); err != nil {
		return err
	} else if tooManyLines(text) {
		return errTooManyLines
	}
	return nil
}

func readText(data []byte) (*text, error) {
	data, encoding := Decode(data)
	if err := checkText(data); err != nil {
		return nil, err
	}
	t := &text{encoding: encoding, utf8: utf8.Valid(data)}
	rest, marked := strings.CutPrefix(string(data), byteOrderMark)
	if marked {
		t.mark = byteOrderMark
	}
	separator := lineSeparator(data)
	count := strings.Count(rest, separator) + 1
	t.lines, t.ends = make([]string, 0, count), make([]string, 0, count)
	for line := range strings.SplitAfterSeq(rest, separator) {
		content, ended := strings.CutSuffix(line, separator)
		if ended {
			content = strings.TrimSuffix(content, "\r")
		}
		if line != "" {
			t.lines, t.ends = append(t.lines, content), append(t.ends, line[len(content):])
		}
	}
	return t, nil
}

// Lines returns the lines of a file as patches see them.
func Lines(data []byte) ([]string, error) {
	t, err := readText(data)
	if err != nil {
		return nil, err
	}
	return t.lines, nil
}

func (t *text) endsInNewline() bool { return len(t.ends) == 0 || t.ends[len(t.ends)-1] != "" }

// admits refuses to write UTF-8 beyond ASCII into a file that has another encoding.
func (t *text) admits(addition string) error {
	if !t.utf8 && utf8.ValidString(addition) && utf8.RuneCountInString(addition) < len(addition) {
		return fmt.Errorf("it is not UTF-8, and writing %s would mix two encodings; add only ASCII, or use a command", quote(addition))
	}
	if t.encoding.IsUTF16() && !utf8.ValidString(addition) {
		return fmt.Errorf("%s is not UTF-8, so it cannot be turned into this file's UTF-16", quote(addition))
	}
	return nil
}

// A splice replaces lines[start:end].
type splice struct {
	start, end int
	lines      []string
}

// endNear returns the line end of line i or, failing that, of the nearest line before it.
func (t *text) endNear(i int) string {
	for i = min(max(i, 0), len(t.ends)-1); i >= 0; i-- {
		if t.ends[i] != "" {
			return t.ends[i]
		}
	}
	return "\n"
}

// become returns whole, whose lines end in LF, with the mark and the line ends of t.
func (t *text) become(whole string) []byte {
	var lines []string
	for line := range strings.Lines(whole) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	var splices []splice
	for _, h := range diffLines(t.lines, lines) {
		splices = append(splices, splice{h.OldStart, h.OldEnd, lines[h.NewStart:h.NewEnd]})
	}
	return t.rewrite(splices, new(strings.HasSuffix(whole, "\n")))
}

// inStyleOf gives a file's new text the encoding, the mark and the CRLFs of its old one,
// which a model does not see. One that has written a CR means it.
func inStyleOf(old, data []byte) []byte {
	text, encoding := Decode(old)
	switch {
	case encoding.IsUTF16() && !utf8.Valid(data):
		return data
	case bytes.ContainsRune(data, '\r') || !bytes.Contains(text, []byte("\r\n")) && !bytes.HasPrefix(text, []byte(byteOrderMark)):
		return encoding.Encode(data)
	}
	t, err := readText(old)
	if err != nil {
		return data
	}
	return t.become(string(data))
}

// rewrite applies splices, which are in order. A new line ends as the one that
// it replaces does, or else the one before it. With a nil finalNewline, the
// file ends as it did.
func (t *text) rewrite(splices []splice, finalNewline *bool) []byte {
	out := []byte(t.mark)
	lastEnd, borrowed := "", false // borrowed: the last line written had no end of its own
	write := func(line, end string, own bool) {
		out = append(append(out, line...), end...)
		lastEnd, borrowed = end, !own
	}
	next := 0
	for _, s := range slices.Concat(splices, []splice{{start: len(t.lines), end: len(t.lines)}}) {
		for ; next < s.start; next++ {
			write(t.lines[next], t.endNear(next), t.ends[next] != "")
		}
		for i, line := range s.lines {
			if t.mark != "" {
				line = strings.TrimPrefix(line, byteOrderMark)
			}
			write(line, t.endNear(min(s.start+i, s.end-1)), t.endsInNewline() || s.end < len(t.lines))
		}
		next = s.end
	}
	if finalNewline == nil && borrowed || finalNewline != nil && !*finalNewline {
		out = out[:len(out)-len(lastEnd)]
	}
	return t.encoding.Encode(out)
}
