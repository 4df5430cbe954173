package console

import (
	"cmp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/termtext"
)

// A markdown lays out a message as it streams, word by word. Parsers want the whole
// text, and what has scrolled away cannot be redrawn, so this goes by lines alone.
type markdown struct {
	screen  *screen
	pending string // has come, and is not yet shown
	fence   string // that opened the code block, while in one
	table   [][]string

	// These are about the line of prose that has begun, if inLine.
	inLine bool
	style  style
	indent string
	column int
	spaced bool // a space is due before the next word
}

var (
	blockMark  = lazy.Regexp(`^(\s*)(#{1,6}|>|[-*+]|\d{1,9}[.)]) +`)
	fenceMark  = lazy.Regexp("^\\s*(```+|~~~+)")
	tableRule  = lazy.Regexp(`^[\s|:-]+$`)
	inlineSpan = lazy.Regexp("`([^`]+)`" + `|\*\*(\S.*?)\*\*|\B\*([^*\s][^*]*)\*\B|\[([^\]]+)\]\(([^)\s]+)\)`)
	spanOpener = lazy.Regexp("`" + `|\B\*+(\S|$)|\[[^\]]*($|\]$|\]\([^)\s]*$)`)
)

const (
	// lineStart is how much of a line shows what kind it is.
	lineStart = 12
	// maxSpan is how long the end of a span, or of a word, is waited for.
	maxSpan = 400
)

func (m *markdown) write(text string) {
	for m.pending += strings.ReplaceAll(termtext.Visible(text), "\t", "    "); m.pending != ""; {
		line, rest, ended := strings.Cut(m.pending, "\n")
		if !m.inLine && !ended && (len(strings.TrimSpace(line)) < lineStart || m.isWhole(line)) {
			return
		}
		if !ended {
			line = m.begin(line)
			ready := settledPart(line)
			m.prose(m.style, line[:ready])
			m.pending = line[ready:]
			return
		}
		m.pending = rest
		m.line(line)
	}
}

// finish shows what has been held back. Text that comes later starts on a new line.
func (m *markdown) finish() {
	if m.pending != "" || m.inLine {
		m.line(m.pending)
	}
	m.pending = ""
	m.endTable()
}

// isWhole reports a line that is shown only once all of it has come.
func (m *markdown) isWhole(line string) bool {
	return m.fence != "" || fenceMark().MatchString(line) || strings.HasPrefix(strings.TrimSpace(line), "|")
}

func (m *markdown) line(line string) {
	fence := strings.TrimSpace(fenceMark().FindString(line))
	switch trimmed := strings.TrimSpace(line); {
	case m.inLine || !m.isWhole(line):
		line = m.begin(line)
		m.prose(m.style, line)
		m.screen.newline()
		m.inLine = false
	case m.fence != "" && (fence != trimmed || !strings.HasPrefix(fence, m.fence)):
		m.screen.text(cyan, line)
		m.screen.newline()
	case fence != "":
		m.endTable()
		if m.fence != "" {
			fence = ""
		}
		m.fence = fence
		m.screen.lines(dim, "", line)
	case !tableRule().MatchString(line):
		m.table = append(m.table, strings.Split(strings.ReplaceAll(strings.Trim(trimmed, "|"), `\|`, "¦"), "|"))
	}
}

// begin shows the mark with which a line of prose starts, unless it has begun, and returns the rest.
func (m *markdown) begin(line string) string {
	if m.inLine {
		return line
	}
	m.endTable()
	lead := line[:len(line)-len(strings.TrimLeft(line, " "))]
	m.inLine, m.style, m.spaced = true, plain, false
	rest := line[len(lead):]
	if mark := blockMark().FindStringSubmatch(line); mark != nil {
		rest = line[len(mark[0]):]
		switch sign := mark[2]; {
		case sign[0] == '#' && m.screen.colour:
			m.style = bold
		case strings.ContainsAny(sign, "-*+"):
			lead += "• "
		default:
			lead += sign + " "
		}
	}
	m.screen.text(plain, lead)
	m.column = ansi.StringWidth(lead)
	m.indent = strings.Repeat(" ", min(m.column, m.screen.width()/2))
	return rest
}

// settledPart returns how much of a line's start will look the same however it goes on.
func settledPart(line string) int {
	masked := inlineSpan().ReplaceAllStringFunc(line, func(span string) string { return strings.Repeat("x", len(span)) })
	if open := spanOpener().FindStringIndex(masked); open != nil && len(line)-open[0] < maxSpan {
		masked = masked[:open[0]]
	}
	if ready := strings.LastIndexByte(masked, ' ') + 1; len(line)-ready < 2*maxSpan {
		return ready
	}
	return len(line)
}

// spans calls show with each run of text that has one style. Without colour, the marks say what is meant.
func (m *markdown) spans(base style, text string, show func(style, string)) {
	for m.screen.colour {
		at := inlineSpan().FindStringSubmatchIndex(text)
		if at == nil {
			break
		}
		group := func(n int) string { return text[max(at[2*n], 0):max(at[2*n+1], 0)] }
		show(base, text[:at[0]])
		switch {
		case group(1) != "":
			show(cyan, group(1))
		case group(2) != "":
			m.spans(bold, group(2), show)
		case group(3) != "":
			m.spans(cmp.Or(base, italic), group(3), show)
		default: // where it leads is never hidden
			m.spans(base, group(4), show)
			show(dim, " ("+group(5)+")")
		}
		text = text[at[1]:]
	}
	show(base, text)
}

// A piece is a part of a word, which may change its style half-way.
type piece struct {
	style style
	text  string
}

func (m *markdown) prose(base style, text string) {
	var word []piece
	m.spans(base, text, func(style style, text string) {
		for i, part := range strings.Split(text, " ") {
			if i > 0 {
				m.word(word)
				word, m.spaced = nil, true
			}
			word = append(word, piece{style, part})
		}
	})
	m.word(word)
}

func (m *markdown) word(pieces []piece) {
	width := 0
	for _, p := range pieces {
		width += ansi.StringWidth(p.text)
	}
	switch {
	case width == 0:
		return
	case !m.spaced:
	case m.column+1+width > m.screen.width():
		m.screen.newline()
		m.screen.text(plain, m.indent)
		m.column = len(m.indent)
	default:
		m.screen.text(plain, " ")
		m.column++
	}
	for _, p := range pieces {
		m.screen.text(p.style, p.text)
	}
	m.column, m.spaced = m.column+width, false
}

// endTable lines the columns up or, if they do not fit, gives each cell a line with its heading.
func (m *markdown) endTable() {
	rows := m.table
	m.table = nil
	widthOf := func(cell string) (width int) {
		m.spans(plain, strings.TrimSpace(cell), func(_ style, text string) { width += ansi.StringWidth(text) })
		return width
	}
	var widths []int
	total := 0
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths, total = append(widths, 0), total+2
			}
			grown := max(widthOf(cell)-widths[i], 0)
			widths[i], total = widths[i]+grown, total+grown
		}
	}
	if total-2 > m.screen.width() && len(rows) > 1 {
		m.records(rows[0], rows[1:])
		return
	}
	for n, row := range rows {
		style := plain
		if n == 0 {
			style = bold
		}
		for i, cell := range row {
			if m.spans(style, strings.TrimSpace(cell), m.screen.text); i < len(row)-1 {
				m.screen.text(plain, strings.Repeat(" ", widths[i]-widthOf(cell)+2))
			}
		}
		m.screen.newline()
	}
}

func (m *markdown) records(headings []string, rows [][]string) {
	for _, row := range rows {
		lead := "- "
		for i, cell := range row {
			heading := ""
			if i < len(headings) && strings.TrimSpace(headings[i]) != "" {
				heading = strings.TrimSpace(headings[i]) + ": "
			}
			m.line(lead + heading + strings.TrimSpace(cell))
			lead = "  "
		}
	}
}
