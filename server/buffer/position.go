package buffer

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.lsp.dev/protocol"

	"agent-sidecar/internal/patch"
)

// A cursor converts between byte offsets and the positions of LSP, moving only forward.
type cursor struct {
	text     string
	encoding protocol.PositionEncodingKind
	offset   int
	at       protocol.Position
}

// step passes one character, or one line end.
func (c *cursor) step() {
	r, size := utf8.DecodeRuneInString(c.text[c.offset:])
	switch {
	case strings.HasPrefix(c.text[c.offset:], "\r\n"):
		size = 2
		fallthrough
	case r == '\n', r == '\r':
		c.at = protocol.Position{Line: c.at.Line + 1}
	case c.encoding == protocol.PositionEncodingKindUTF8:
		c.at.Character += uint32(size)
	default:
		c.at.Character += uint32(utf16.RuneLen(r))
	}
	c.offset += size
}

func (c *cursor) position(offset int) protocol.Position {
	for c.offset < offset {
		c.step()
	}
	return c.at
}

// seek takes a position beyond its line, or beyond the text, for the end of that.
func (c *cursor) seek(to protocol.Position) (offset int) {
	for c.offset < len(c.text) && c.at.Line < to.Line {
		end := strings.IndexAny(c.text[c.offset:], "\r\n")
		if end < 0 {
			c.offset = len(c.text)
			break
		}
		c.offset += end
		c.step()
	}
	for c.offset < len(c.text) && c.at.Line == to.Line && c.at.Character < to.Character && c.text[c.offset] != '\n' && c.text[c.offset] != '\r' {
		c.step()
	}
	return c.offset
}

// splice returns text with a range replaced.
func splice(text string, span protocol.Range, replacement string, encoding protocol.PositionEncodingKind) string {
	c := cursor{text: text, encoding: encoding}
	start := c.seek(span.Start)
	return text[:start] + replacement + text[c.seek(span.End):]
}

// textEdits returns the edits that turn before into after, one for each run of changed lines.
func textEdits(before, after string, encoding protocol.PositionEncodingKind) []protocol.TextEdit {
	diff := patch.Compare([]byte(before), []byte(after))
	c := cursor{text: before, encoding: encoding}
	line, offset := 0, 0
	startOf := func(target int) int {
		for ; line < target; line++ {
			offset += len(diff.Old[line])
		}
		return offset
	}
	edits := make([]protocol.TextEdit, len(diff.Hunks))
	for i, h := range diff.Hunks {
		start, end, text := startOf(h.OldStart), startOf(h.OldEnd), strings.Join(diff.New[h.NewStart:h.NewEnd], "")
		// Editors put a cursor at the end of what has replaced its text, which must not be the next line.
		if ending := lineEnding(text); ending == lineEnding(before[start:end]) {
			end, text = end-len(ending), strings.TrimSuffix(text, ending)
		}
		edits[i] = protocol.TextEdit{Range: protocol.Range{Start: c.position(start), End: c.position(end)}, NewText: text}
	}
	return edits
}

func lineEnding(text string) string {
	return text[len(strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")):]
}
