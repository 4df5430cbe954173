// Package echo keeps what a user types into a command from the model and from the disk.
package echo

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/termtext"
)

const (
	typedByUser = "[typed by the user]"
	// maxKeys is how many typed characters are remembered in their order.
	maxKeys = 256 << 10
	// phrase is how many characters in the order typed are not taken for chance.
	phrase = 4
	// screenful is how many lines of output it takes for a prompt to have scrolled away.
	screenful = 24
	// promptRows is how tall a prompt is taken to be when the screen is cleared.
	promptRows = 4
	// alphabet is how many different characters it takes to spell many words by chance.
	alphabet = 20
)

var (
	// historyKeys bring an earlier line back: Up, Down, Page Up, Ctrl-N, -P, -R and -Y, and Alt-.
	historyKeys = lazy.Regexp(`\x1b\[(A|B|5~)|[\x0e\x10\x12\x19]|\x1b\.`)
	// cursorUp matches a move by some rows, or to the top of the screen.
	cursorUp = lazy.Regexp(`\x1b\[(?:(\d*)[AF]|(H))`)
)

// A Filter takes what the user types out of a terminal's output.
//
// A line editor may draw any part of the line again, at any time and in another
// order than it was typed in. So until the line is entered, the filter watches
// for anything that could be a part of it, and hides that output line from there on.
// What a program prints after that is its own.
type Filter struct {
	keys    []rune // all that the user has typed, with a newline for each Enter
	entered int    // how many of keys are in lines that were entered
	enters  int    // how many of those lines the output has yet to end

	// What is watched for. Both are nil between lines.
	characters map[rune]bool
	phrases    map[[phrase]rune]bool
	recalled   bool // the earlier lines are among it

	text   termtext.Stream
	idle   int  // lines of output since the last key or resize
	hiding bool // typedByUser stands for the rest of this output line
	// A redraw moves the cursor up and comes down with newlines, which answer no Enter.
	rowsUp int
	unsure bool // one of those came after an Enter, so the line may be over
}

// Expect notes input. The model's is no secret, but it can redraw, recall or enter the user's.
func (f *Filter) Expect(input []byte, byUser bool) {
	f.ExpectRedraw()
	keys := strings.ReplaceAll(string(input), "\x1bO", "\x1b[") // the arrows' other spelling
	if !f.recalled && historyKeys().MatchString(keys) {
		f.recalled = true
		f.watch(0)
	}
	start := len(f.keys)
	for _, key := range ansi.Strip(strings.ReplaceAll(keys, "\r\n", "\n")) {
		switch {
		case key == '\r' || key == '\n' || key == '\x03':
			if byUser || f.characters != nil {
				f.keys = append(f.keys, '\n')
				f.entered, f.enters = len(f.keys), f.enters+1
			}
		case byUser && !unicode.IsControl(key):
			f.keys, f.unsure = append(f.keys, key), false
		}
	}
	f.watch(start)
	if excess := len(f.keys) - maxKeys; excess > 0 {
		f.keys, f.entered = f.keys[excess:], max(f.entered-excess, 0)
	}
}

// ExpectRedraw notes that the program may draw the line again, as after a resize.
func (f *Filter) ExpectRedraw() { f.idle = 0 }

// watch adds the keys from start on to what is watched for.
func (f *Filter) watch(start int) {
	for i := start; i < len(f.keys); i++ {
		if f.keys[i] == '\n' {
			continue
		}
		if f.characters == nil {
			f.characters, f.phrases, f.text = map[rune]bool{}, map[[phrase]rune]bool{}, termtext.Stream{}
		}
		f.characters[f.keys[i]] = true
		if i+1 >= phrase && len(f.phrases) < maxKeys {
			f.phrases[[phrase]rune(f.keys[i+1-phrase:])] = true
		}
	}
}

// Hide returns output without what the user has typed.
func (f *Filter) Hide(output []byte) []byte {
	if f.characters == nil {
		if f.enters > 0 {
			f.enters = max(f.enters-bytes.Count(output, []byte("\n")), 0)
		}
		return output
	}
	var kept []byte
	for line := range bytes.Lines(output) {
		if f.characters != nil {
			if text := f.text.Text(line); !f.hiding && f.showsTyping(text) {
				kept, f.hiding = append(kept, typedByUser...), true
			}
			f.rowsUp = min(f.rowsUp+rowsUp(line), screenful)
		}
		ended := bytes.HasSuffix(line, []byte("\n"))
		if !f.hiding {
			kept = append(kept, line...)
		} else if ended {
			kept = append(kept, "\r\n"...)
		}
		if ended {
			f.endLine()
		}
	}
	return kept
}

// showsTyping reports whether text has a typed phrase, or a word made only of typed
// characters. Whole words tell the echo of "r" from "restarting", which is its effect.
func (f *Filter) showsTyping(text string) bool {
	for runes := []rune(text); len(runes) >= phrase; runes = runes[1:] {
		if f.phrases[[phrase]rune(runes)] {
			return true
		}
	}
	if f.idle >= screenful { // the keys were commands to a program that wants no Enter
		return false
	}
	if f.unsure && len(f.characters) > alphabet {
		return false
	}
	separates := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if last, _ := utf8.DecodeLastRuneInString(strings.TrimSpace(text)); separates(last) && f.characters[last] {
		return true // a first key, which no space need part from the prompt
	}
	words := strings.FieldsFunc(text, separates)
	return slices.ContainsFunc(append(words, strings.Fields(text)...), func(word string) bool {
		return !strings.ContainsFunc(word, func(r rune) bool { return !f.characters[r] })
	})
}

// endLine notes a newline in the output, which as a rule answers an Enter.
func (f *Filter) endLine() {
	f.hiding = false
	f.idle++
	switch {
	case f.rowsUp > 0:
		f.rowsUp, f.unsure = f.rowsUp-1, f.enters > 0
	case f.enters > 1:
		f.enters--
	case f.enters == 1:
		f.enters, f.characters, f.phrases, f.recalled, f.unsure = 0, nil, nil, false, false
		f.watch(f.entered)
	}
}

// rowsUp adds up the cursor's upward moves in output.
func rowsUp(output []byte) (rows int) {
	for _, move := range cursorUp().FindAllSubmatch(output, -1) {
		n, _ := strconv.Atoi(string(move[1]))
		if len(move[2]) > 0 {
			n = promptRows
		}
		rows += min(max(n, 1), screenful)
	}
	return rows
}
