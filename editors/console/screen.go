package console

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"agent-sidecar/internal/termtext"
)

// A style is the parameter of an SGR sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	italic style = "3"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// gutter marks a command's output, so that it cannot pass for anything of ours.
const gutter = "  │ "

// A screen lays text out, and is the only thing here that writes escape sequences.
type screen struct {
	w        io.Writer
	terminal bool // a line can be redrawn
	colour   bool
	width    func() int

	pending  bytes.Buffer // rendered but not yet written
	used     bool
	midLine  bool
	returned bool // the output line is to start afresh

	// line is, in a log, an output line that may yet be redrawn.
	line []byte
	// held keeps pending text back while a question is open; omitted is what did not fit.
	held    bool
	omitted int
}

// These bound what a screen keeps in memory.
const (
	maxLine = 4 << 10
	maxHeld = 1 << 20
)

func newScreen(w io.Writer) screen {
	terminal := IsTerminal(w) && os.Getenv("TERM") != "dumb"
	return screen{w: w, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == "", width: func() int { return widthOf(w) }}
}

func widthOf(w io.Writer) int {
	if file, ok := w.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return 80
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func oneLine(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

// text continues the current line.
func (s *screen) text(style style, text string) {
	if text = termtext.Visible(text); text == "" {
		return
	}
	s.used, s.midLine = true, !strings.HasSuffix(text, "\n")
	if s.colour && style != plain {
		text = "\x1b[" + string(style) + "m" + text + "\x1b[m"
	}
	s.write(text)
}

func (s *screen) write(rendered string) {
	if s.held && s.pending.Len() > maxHeld {
		s.omitted += len(rendered)
		return
	}
	s.pending.WriteString(rendered)
}

// lines writes whole lines, each after the prefix.
func (s *screen) lines(style style, prefix, text string) {
	s.endLine()
	s.indented(style, prefix, prefix, text)
}

// hanging writes whole lines: the first after the prefix, and the rest indented.
func (s *screen) hanging(style style, prefix, text string) { s.indented(style, prefix, "    ", text) }

func (s *screen) indented(style style, prefix, laterPrefix, text string) {
	for line := range strings.Lines(termtext.Visible(text)) {
		s.text(style, prefix+strings.TrimSuffix(line, "\n"))
		s.newline()
		prefix = laterPrefix
	}
}

func (s *screen) newline() {
	s.write("\n")
	s.midLine, s.returned = false, false
}

func (s *screen) endLine() {
	if len(s.line) > 0 {
		s.outputText(string(s.line))
		s.line = s.line[:0]
	}
	if s.midLine {
		s.newline()
	}
}

func (s *screen) paragraph() {
	if s.endLine(); s.used {
		s.newline()
	}
}

// output writes what a command printed, where a carriage return starts the line afresh.
func (s *screen) output(text string) {
	for text != "" {
		end := strings.IndexAny(text, "\r\n")
		if end < 0 {
			s.extend(text)
			return
		}
		s.extend(text[:end])
		if s.returned = text[end] == '\r'; !s.returned {
			if len(s.line) == 0 {
				s.outputText("") // an empty line has a gutter too
			}
			s.endLine()
		}
		text = text[end+1:]
	}
}

func (s *screen) extend(text string) {
	if text == "" {
		return
	}
	if s.returned {
		s.returned, s.line = false, s.line[:0]
		if s.terminal {
			s.write("\r\x1b[K")
			s.midLine = false
		}
	}
	if s.line = append(s.line, text...); s.terminal || len(s.line) > maxLine {
		s.outputText(string(s.line))
		s.line = s.line[:0]
	}
}

func (s *screen) outputText(text string) {
	if !s.midLine {
		s.text(dim, gutter)
	}
	s.text(plain, text)
}

func (s *screen) flush() {
	if !s.held && s.pending.Len() > 0 {
		_, _ = s.pending.WriteTo(s.w) // a turn is not worth less because its log is lost
		s.pending.Reset()
	}
}

// hold keeps what follows off the screen, which the user's answer will leave at the start of a line.
func (s *screen) hold() {
	s.flush()
	s.held, s.midLine = true, false
}

func (s *screen) resume() {
	if s.held = false; s.omitted > 0 {
		s.midLine = true
		s.lines(dim, "", fmt.Sprintf("(%d bytes that came during the question are not shown)", s.omitted))
		s.omitted = 0
	}
}
