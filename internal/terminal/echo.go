package terminal

import (
	"bytes"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const (
	typedByUser = "[typed by the user]"
	maxEcho     = 1 << 20
)

// An echoFilter takes what the user typed out of a terminal's output, where the
// terminal repeats it. It cannot recognise what a program prints of its own accord.
type echoFilter struct {
	expected []byte
	marked   bool // typedByUser stands for the current line already
}

// expect notes typed input. Control keys are left out: their echo varies and tells nothing.
func (f *echoFilter) expect(input []byte) {
	keys := strings.ReplaceAll(string(input), "\x1bO", "\x1b[") // the arrows' other spelling
	for _, b := range []byte(ansi.Strip(keys)) {
		switch {
		case len(f.expected) >= maxEcho:
			return
		case b == '\r' || b == '\n':
			f.expected = append(f.expected, '\n')
		case b >= ' ' && b != 0x7f:
			f.expected = append(f.expected, b)
		}
	}
}

// hide returns output without the echo of what is expected.
func (f *echoFilter) hide(output []byte) []byte {
	if len(f.expected) == 0 {
		f.marked = f.marked && !bytes.Contains(output, []byte("\n"))
		return output
	}
	var kept []byte
	for i := 0; i < len(output); {
		if n := f.echoAt(output, i); n > 0 {
			if !f.marked {
				kept = append(kept, typedByUser...)
			}
			f.expected, f.marked, i = f.expected[n:], true, i+n
			continue
		}
		if output[i] == '\n' {
			// This ends a line that was not echoed too, such as a password.
			_, f.expected, _ = bytes.Cut(f.expected, []byte("\n"))
			f.marked = false
		}
		kept, i = append(kept, output[i]), i+1
	}
	return kept
}

// echoAt returns the length of the echo at output[i]. An echo stands by itself,
// which tells a typed "r" from the start of "restarting".
func (f *echoFilter) echoAt(output []byte, i int) int {
	if i > 0 && unicode.IsLetter(rune(output[i-1])) && !bytes.Contains(output[max(i-8, 0):i], []byte("\x1b[")) {
		return 0
	}
	n := 0
	for i+n < len(output) && n < len(f.expected) && f.expected[n] != '\n' && output[i+n] == f.expected[n] {
		n++
	}
	if i+n < len(output) && output[i+n] >= ' ' {
		return 0
	}
	return n
}
