package terminal

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/charmbracelet/x/ansi"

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
)

var (
	// historyKeys bring an earlier line back: Up, Down, Page Up, Ctrl-N, -P, -R and -Y, and Alt-.
	historyKeys = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[(A|B|5~)|[\x0e\x10\x12\x19]|\x1b\.`) })
	cursorUp    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[\d*[AF]`) })
)

// An echoFilter takes what the user types out of a terminal's output.
//
// A line editor may draw any part of the line again, at any time and in another
// order than it was typed in. So until the line is entered, the filter watches
// for anything that could be a part of it, and hides that output line from there on.
// What a program prints after that is its own.
type echoFilter struct {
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
	tall   bool // the typed line is being drawn over several output lines
}

// expect notes input. The model's is no secret, but it can redraw, recall or enter the user's.
func (f *echoFilter) expect(input []byte, byUser bool) {
	f.expectRedraw()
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
			f.keys = append(f.keys, key)
		}
	}
	f.watch(start)
	if excess := len(f.keys) - maxKeys; excess > 0 {
		f.keys, f.entered = f.keys[excess:], max(f.entered-excess, 0)
	}
}

func (f *echoFilter) expectRedraw() { f.idle = 0 }

// watch adds the keys from start on to what is watched for.
func (f *echoFilter) watch(start int) {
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

// hide returns output without what the user has typed.
func (f *echoFilter) hide(output []byte) []byte {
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
			f.tall = f.tall || cursorUp().Match(line)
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
func (f *echoFilter) showsTyping(text string) bool {
	for runes := []rune(text); len(runes) >= phrase; runes = runes[1:] {
		if f.phrases[[phrase]rune(runes)] {
			return true
		}
	}
	if f.idle >= screenful { // the keys were commands to a program that wants no Enter
		return false
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(append(words, strings.Fields(text)...), func(word string) bool {
		return !strings.ContainsFunc(word, func(r rune) bool { return !f.characters[r] })
	})
}

// endLine notes a newline in the output, which as a rule answers an Enter.
func (f *echoFilter) endLine() {
	f.tall, f.hiding = f.tall && f.hiding, false
	f.idle++
	if f.enters == 0 || f.tall {
		return
	}
	if f.enters--; f.enters == 0 {
		f.characters, f.phrases, f.recalled = nil, nil, false
		f.watch(f.entered)
	}
}
