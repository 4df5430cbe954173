package chat

import (
	"strings"

	tea "charm.land/bubbletea/v2"
)

// restartLine is how the console begins a line afresh.
const restartLine = "\r\x1b[K"

// A scrollback takes the console's output. Whole lines go above the prompt for good, and the rest is redrawn.
type scrollback struct {
	link    *link
	partial string
}

// unfinishedLine is the console's last line, while more may be added to it.
type unfinishedLine string

func (s *scrollback) Write(data []byte) (int, error) {
	lines := strings.Split(s.partial+string(data), "\n")
	for i, line := range lines {
		if at := strings.LastIndex(line, restartLine); at >= 0 {
			line = line[at+len(restartLine):]
		}
		lines[i] = strings.ReplaceAll(line, "\t", "    ") // the library counts a tab as no column
	}
	lines, s.partial = lines[:len(lines)-1], lines[len(lines)-1]
	s.link.program.Send(unfinishedLine(s.partial))
	if len(lines) > 0 {
		s.link.program.Send(tea.Println(strings.Join(lines, "\n") + "\x1b[m")()) // it would skip a line that is empty
	}
	return len(data), nil
}
