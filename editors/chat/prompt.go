package chat

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"agent-sidecar/internal/termtext"
)

// A prompt is the text that is being typed. The text area of the terminal library
// is not used, because its clipboard would search the PATH at each start of the program.
type prompt struct {
	text   string
	cursor int // a byte offset
	killed string
}

func (p *prompt) set(text string) { p.text, p.cursor = text, len(text) }

func (p *prompt) replace(from, to int, text string) {
	p.text, p.cursor = p.text[:from]+text+p.text[to:], from+len(text)
}

func (p *prompt) insert(text string) { p.replace(p.cursor, p.cursor, text) }

func (p *prompt) kill(from, to int) {
	if from < to {
		p.killed = p.text[from:to]
		p.replace(from, to, "")
	}
}

// edit reports whether the key is one of Readline's, or text.
func (p *prompt) edit(key tea.KeyPressMsg) bool {
	switch key.String() {
	case "left", "ctrl+b":
		p.cursor = p.previous()
	case "right", "ctrl+f":
		p.cursor = p.next()
	case "alt+left", "ctrl+left", "alt+b":
		p.cursor = p.wordStart()
	case "alt+right", "ctrl+right", "alt+f":
		p.cursor = p.wordEnd()
	case "home", "ctrl+a":
		p.cursor = p.lineStart(p.cursor)
	case "end", "ctrl+e":
		p.cursor = p.lineEnd(p.cursor)
	case "backspace", "ctrl+h", "shift+backspace":
		p.replace(p.previous(), p.cursor, "")
	case "delete", "ctrl+d":
		p.replace(p.cursor, p.next(), "")
	case "ctrl+w", "alt+backspace", "ctrl+backspace":
		p.kill(p.wordStart(), p.cursor)
	case "alt+d":
		p.kill(p.cursor, p.wordEnd())
	case "ctrl+u":
		p.kill(p.lineStart(p.cursor), p.cursor)
	case "ctrl+k":
		p.kill(p.cursor, max(p.lineEnd(p.cursor), p.next()))
	case "ctrl+y":
		p.insert(p.killed)
	case "ctrl+j", "alt+enter", "shift+enter":
		p.insert("\n")
	default:
		p.insert(key.Text)
		return key.Text != ""
	}
	return true
}

func firstCluster(text string) string {
	cluster, _ := ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
	return cluster
}

func (p *prompt) next() int { return p.cursor + len(firstCluster(p.text[p.cursor:])) }

func (p *prompt) previous() (at int) {
	for next := p.lineStart(max(p.cursor-1, 0)); next < p.cursor; next += len(firstCluster(p.text[next:])) {
		at = next
	}
	return at
}

func (p *prompt) wordStart() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(p.text[:p.cursor], unicode.IsSpace), isInWord))
}

func (p *prompt) wordEnd() int {
	return len(p.text) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(p.text[p.cursor:], unicode.IsSpace), isInWord))
}

func isInWord(r rune) bool { return !unicode.IsSpace(r) }

func (p *prompt) lineStart(at int) int { return strings.LastIndexByte(p.text[:at], '\n') + 1 }

func (p *prompt) lineEnd(at int) int {
	line, _, _ := strings.Cut(p.text[at:], "\n")
	return at + len(line)
}

// word returns the bounds of the word that the cursor is in, or ends.
func (p *prompt) word() (from, to int) {
	return len(strings.TrimRightFunc(p.text[:p.cursor], isInWord)), len(p.text) - len(strings.TrimLeftFunc(p.text[p.cursor:], isInWord))
}

// moveLine goes to the line above or below, and reports whether there is one.
func (p *prompt) moveLine(up bool) bool {
	start, end := p.lineStart(p.cursor), p.lineEnd(p.cursor)
	if up && start == 0 || !up && end == len(p.text) {
		return false
	}
	column := utf8.RuneCountInString(p.text[start:p.cursor])
	if p.cursor = end + 1; up {
		p.cursor = p.lineStart(start - 1)
	}
	for end = p.lineEnd(p.cursor); column > 0 && p.cursor < end; column-- {
		p.cursor = p.next()
	}
	return true
}

// rows returns at most so many rows of that width, around the cursor, and where the cursor is in them.
func (p *prompt) rows(width, most int) (rows []string, x, y int) {
	// A long paste costs no more than what is near the cursor.
	from, to := p.cursor, p.cursor
	for range most {
		from, to = p.lineStart(max(from-1, 0)), p.lineEnd(min(to+1, len(p.text)))
	}
	from, to = max(from, p.cursor-4*width*most), min(to, p.cursor+4*width*most)
	var row strings.Builder
	column := 0
	endRow := func() {
		rows, column = append(rows, row.String()), 0
		row.Reset()
	}
	for at := from; ; {
		cluster := firstCluster(p.text[at:to])
		shown := strings.ReplaceAll(termtext.Visible(cluster), "\t", "    ")
		if cluster != "\n" && column+max(ansi.StringWidth(shown), 1) > width {
			endRow()
		}
		if at <= p.cursor {
			x, y = column, len(rows)
		}
		if cluster == "" {
			break
		} else if at += len(cluster); cluster == "\n" {
			endRow()
			continue
		}
		row.WriteString(shown)
		column += ansi.StringWidth(shown)
	}
	endRow()
	first := max(min(y-most/2, len(rows)-most), 0)
	return rows[first:min(first+most, len(rows))], x, y - first
}

// A history is what the user has sent, and how far back they are looking.
type history struct {
	entries []string // the latest first
	back    int
	draft   string // what they had typed before they looked
}

func (h *history) add(text string) {
	if h.back = 0; strings.TrimSpace(text) != "" {
		h.entries = slices.Insert(slices.DeleteFunc(h.entries, func(old string) bool { return old == text }), 0, text)
	}
}

func (h *history) addOlder(texts []string) {
	for _, text := range texts {
		if text != "" && !slices.Contains(h.entries, text) {
			h.entries = append(h.entries, text)
		}
	}
}

func (h *history) step(p *prompt, older bool) {
	switch {
	case older && h.back < len(h.entries):
		if h.back == 0 {
			h.draft = p.text
		}
		h.back++
	case !older && h.back > 0:
		h.back--
	default:
		return
	}
	if p.set(h.draft); h.back > 0 {
		p.set(h.entries[h.back-1])
	}
}
