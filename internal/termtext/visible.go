package termtext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible spells out every character that a terminal would obey, or that
// reorders text, except for line ends and tabs.
func Visible(text string) string {
	return spell(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) bool { return r != '\n' && r != '\t' && obeyed(r) })
}

// VisibleJSON is Visible for compact JSON, whose meaning it keeps.
func VisibleJSON(text string) string { return spell(text, obeyed) }

func obeyed(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

func spell(text string, spelled func(rune) bool) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, spelled) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if spelled(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Capitalised lets the text of an error begin a sentence.
func Capitalised(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}
