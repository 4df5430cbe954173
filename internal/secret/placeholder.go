package secret

import (
	"fmt"
	"iter"
	"strings"

	"agent-sidecar/internal/lazy"
)

const (
	placeholderStart  = "[secret:"
	placeholderLength = len("[secret:0123abcd]")
)

var (
	placeholderPattern = lazy.Regexp(`\[secret:[0-9a-f]{8}\]`)
	// lookalike also matches one that was copied badly, but not data[secret:end] or [secret: string].
	lookalike = lazy.Regexp(`(?i)\[ ?secret: ?[0-9a-f]{4}\w*\]?|\B\[secret:[\w.…*-]*\]|secret:(?:[0-9a-f]{4,}\\?\]|[0-9a-f]{8}\b)`)
)

// InsidePlaceholder reports whether to cut text at offset would split one.
func InsidePlaceholder(text string, offset int) bool {
	// No placeholder that is whole in this window can lie to one side of offset.
	window := text[max(offset-placeholderLength+1, 0):min(offset+placeholderLength-1, len(text))]
	return strings.Contains(window, placeholderStart) && placeholderPattern().MatchString(window)
}

// lookalikes yields the placeholders in text, whole or damaged.
func lookalikes(text string) iter.Seq[string] {
	const word = "secret"
	return func(yield func(string) bool) {
		// The pattern is too slow for the whole of a large file.
		for colon := range occurrences(text, ":") {
			if start := colon - len(word); start >= 0 && strings.EqualFold(text[start:colon], word) {
				found := lookalike().FindString(text[max(start-2, 0):min(colon+2*placeholderLength, len(text))])
				if found != "" && !yield(found) {
					return
				}
			}
		}
	}
}

// RefusePlaceholders fails if a call's arguments hold one. A command or
// another program would take it for the secret, and might write it to a file.
func RefusePlaceholders(arguments string) error {
	for placeholder := range lookalikes(arguments) {
		return fmt.Errorf("%s only stands for a secret, so nothing was done. Let the program read the value from its variable or file. "+
			"If the user typed the value, an edit can put it into a file", placeholder)
	}
	return nil
}
