package termtext

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// A Stream strips escape sequences from output as it arrives. Its text can only
// be added to, so a line that is redrawn appears again after a carriage return.
// Its zero value is ready.
type Stream struct {
	decoder  decoder
	text     strings.Builder
	midLine  bool
	returned bool // the cursor went back to the first column, perhaps just to end the line
}

// Text returns the text that raw adds.
func (s *Stream) Text(raw []byte) string {
	if s.decoder.handler.Print == nil {
		s.decoder.handler = ansi.Handler{Print: s.print, Execute: s.control, HandleCsi: s.command}
	}
	s.text.Grow(len(raw))
	s.decoder.decode(raw)
	defer s.text.Reset()
	return s.text.String()
}

func (s *Stream) print(r rune) {
	if r != '\t' && unicode.IsControl(r) {
		return
	}
	if s.returned && s.midLine {
		s.text.WriteByte('\r')
	}
	s.text.WriteRune(r)
	s.midLine, s.returned = true, false
}

func (s *Stream) control(b byte) {
	switch b {
	case '\n':
		s.text.WriteByte('\n')
		s.midLine = false
	case '\r':
		s.returned = true
	case '\t':
		s.print('\t')
	}
}

func (s *Stream) command(cmd ansi.Cmd, params ansi.Params) {
	if column, _, _ := params.Param(0, 1); cmd.Final() == 'G' && column <= 1 {
		s.returned = true
	}
}
