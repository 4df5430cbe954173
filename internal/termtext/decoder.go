// Package termtext turns what a command prints into plain text, in constant memory,
// and makes any text safe to show in a terminal.
package termtext

import (
	"bytes"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// A decoder parses output that arrives in arbitrary pieces.
type decoder struct {
	handler ansi.Handler
	parser  *ansi.Parser // made on first use: many commands print nothing
	partial []byte       // a rune that the next piece may complete
}

func (d *decoder) decode(piece []byte) {
	if len(d.partial) > 0 {
		piece = append(d.partial, piece...)
	}
	whole := len(piece) - partialRuneLen(piece)
	d.parse(piece[:whole])
	d.partial = bytes.Clone(piece[whole:])
}

// end gives up on an unfinished rune or escape sequence.
func (d *decoder) end() {
	d.parse(d.partial)
	d.partial, d.parser = nil, nil
}

func (d *decoder) parse(text []byte) {
	if len(text) == 0 {
		return
	}
	if d.parser == nil {
		d.parser = new(ansi.Parser)
		d.parser.SetParamsSize(parser.MaxParamsSize)
		d.parser.SetDataSize(1) // titles and links are not kept
		d.parser.SetHandler(d.handler)
	}
	if !utf8.Valid(text) { // the parser would take a stray byte for an 8-bit control, or the start of a rune
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	for _, b := range text {
		switch inSequence := d.parser.State() != parser.GroundState; {
		case !inSequence && ' ' <= b && b <= '~':
			d.handler.Print(rune(b)) // as the parser would, but sooner
			continue
		case inSequence && b == '\n':
			d.parser.Reset() // or one unterminated sequence would hide all that follows
		}
		d.parser.Advance(b)
	}
}

// partialRuneLen counts the bytes at the end of text that begin a rune without finishing it.
func partialRuneLen(text []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(text); n++ {
		if tail := text[len(text)-n:]; utf8.RuneStart(tail[0]) {
			if utf8.FullRune(tail) {
				return 0
			}
			return n
		}
	}
	return 0
}
