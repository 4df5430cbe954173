package termtext

import (
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// maxJump bounds the blanks that one cursor movement can create.
const maxJump = 256

// A screen knows just enough of a terminal to let progress bars overwrite themselves.
type screen struct {
	lines    [][]rune
	row, col int
}

func (s *screen) handler() ansi.Handler {
	return ansi.Handler{Print: s.print, Execute: s.control, HandleCsi: s.command}
}

func (s *screen) line() *[]rune {
	for len(s.lines) <= s.row {
		var room int // lines tend to be as long as the one before
		if last := len(s.lines) - 1; last >= 0 {
			room = min(len(s.lines[last]), maxJump)
		}
		s.lines = append(s.lines, make([]rune, 0, room))
	}
	return &s.lines[s.row]
}

func (s *screen) print(r rune) {
	if r != '\t' && unicode.IsControl(r) {
		return
	}
	line := s.line()
	s.col = min(s.col, max(len(*line), maxJump))
	for len(*line) <= s.col {
		*line = append(*line, ' ')
	}
	(*line)[s.col] = r
	s.col++
}

func (s *screen) control(b byte) {
	switch b {
	case '\n':
		s.row, s.col = s.row+1, 0
		s.line()
	case '\r':
		s.col = 0
	case '\b':
		s.col = max(s.col-1, 0)
	case '\t':
		s.print('\t')
	}
}

func (s *screen) command(cmd ansi.Cmd, params ansi.Params) {
	if cmd.Prefix() != 0 {
		return
	}
	param, _, _ := params.Param(0, 0)
	n := min(max(param, 1), maxJump)
	line := s.line()
	switch cmd.Final() {
	case 'A':
		s.row = max(s.row-n, 0)
	case 'B':
		s.row = min(s.row+n, len(s.lines)-1)
	case 'C':
		s.col += n
	case 'D':
		s.col = max(s.col-n, 0)
	case 'E':
		s.row, s.col = min(s.row+n, len(s.lines)-1), 0
	case 'F':
		s.row, s.col = max(s.row-n, 0), 0
	case 'G':
		s.col = n - 1
	case 'H', 'f':
		// We do not know where the window is, so what is drawn there starts a line.
		if len(*line) > 0 {
			s.row = len(s.lines)
		}
		s.col = 0
	case 'J':
		// Clearing the whole screen is ignored: what was printed is still evidence.
		if param == 0 {
			s.eraseLine(0)
			s.lines = s.lines[:s.row+1]
		}
	case 'K':
		s.eraseLine(param)
	}
}

func (s *screen) eraseLine(mode int) {
	line := s.line()
	switch {
	case mode == 0:
		*line = (*line)[:min(s.col, len(*line))]
	case mode == 2 || s.col+1 >= len(*line):
		*line = (*line)[:0]
	default:
		copy(*line, slices.Repeat([]rune{' '}, min(s.col+1, maxJump)))
	}
}

// take returns the text on the screen and clears it.
func (s *screen) take() string {
	size := len(s.lines)
	for _, line := range s.lines {
		size += len(line)
	}
	var text strings.Builder
	text.Grow(size)
	for i, line := range s.lines {
		if i > 0 {
			text.WriteByte('\n')
		}
		for _, r := range line {
			text.WriteRune(r)
		}
	}
	*s = screen{}
	return text.String()
}
