package secret

import (
	"iter"
	"strings"
)

// A span is text[start:end].
type span struct{ start, end int }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

func isWordByte(c byte) bool { return isLower(c) || isUpper(c) || isDigit(c) || c == '_' }

func isNameByte(c byte) bool { return isWordByte(c) || c == '-' }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// noneOf is the class of the visible bytes other than these.
func noneOf(these string) func(byte) bool {
	return func(c byte) bool { return c > ' ' && strings.IndexByte(these, c) < 0 }
}

// leading counts the bytes of a class at the start of text, trailing those at its end, and count all.
func leading(text string, class func(byte) bool) (n int) {
	for n < len(text) && class(text[n]) {
		n++
	}
	return n
}

func trailing(text string, class func(byte) bool) (n int) {
	for n < len(text) && class(text[len(text)-1-n]) {
		n++
	}
	return n
}

func count(text string, class func(byte) bool) (n int) {
	for i := range len(text) {
		if class(text[i]) {
			n++
		}
	}
	return n
}

// startsWord also accepts an offset after an escape such as \n, as in JSON.
func startsWord(text string, at int) bool {
	return at == 0 || !isWordByte(text[at-1]) || at > 1 && text[at-2] == '\\'
}

// occurrences yields each offset of part in text.
func occurrences(text, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; {
			at := strings.Index(text[from:], part)
			if at < 0 || !yield(from+at) {
				return
			}
			from += at + len(part)
		}
	}
}
