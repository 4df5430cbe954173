// Package secret finds secret values, and replaces them in text with placeholders.
// It does no I/O.
package secret

import (
	"slices"
	"strings"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/machine"
)

// A Value is one secret, on one line.
type Value = machine.Secret

// minLength spares flags and numbers, such as "1" and "off".
const minLength = 4

// distinctive reports whether the value can be masked wherever it occurs. One such
// as "sunflower" or "123456" also occurs in code, so it is masked only after a name.
func distinctive(v Value) bool {
	const longestWord, shortestMixed, shortestOther = 15, 6, 8
	switch digits := count(v.Text, isDigit); {
	case v.Name == "" || len(v.Text) > longestWord:
		return true
	case digits == len(v.Text):
		return false
	case digits > 0:
		return len(v.Text) >= shortestMixed
	default:
		return len(v.Text) >= shortestOther && !wordLike(v.Text)
	}
}

var (
	// reference is text that points to a secret or stands in for one: a variable, a template, a path.
	reference = lazy.Regexp(`^\$([A-Z_][A-Z0-9_]*|[A-Za-z_]+\d?)$|\$[{(]|\{\{|^#?\{.*\}$|^%(\w+%|\(.*)$|^<.*>$|^[*xX.]+$|` +
		`^(~|\.\.?|\$[A-Z_]+|/[a-z_.][a-z0-9_.-]*|/Users)(/[\w.-]+)*$|^[\w./~$-]+\.(crt|jks|json|key|p8|p12|pem|pfx|txt|ya?ml)$`)
	// stockValue is what examples, switches and the images of databases use.
	stockValue = lazy.Regexp(`^(?i:true|false|none|null|(en|dis)abled|admin|change[-_]?(me|it)|example|guest|mysql|postgres|root|test|` +
		`(my|the)?[-_]?(pass|passwd|password|secret|token)|your[-_]?(pass|secret|token|api|key|[a-z]+[-_])[a-z_-]*)$`)

	joinedWords     = lazy.Regexp(`^[A-Z]?[a-z]+([A-Z][a-z]{2,}|I[dDns]|O[fnr]|[GT]o|By|[-_./:, ]+[A-Za-z][a-z]*)*$`)
	unpronounceable = lazy.Regexp(`[b-df-hj-np-tv-xz]{6}|[a-z]{16}`)
)

// literal reports whether text could be a secret itself.
func literal(text string) bool {
	return len(text) >= minLength && !reference().MatchString(text) && !stockValue().MatchString(text) && !strings.Contains(text, placeholderStart)
}

// wordLike reports whether text reads like words or an identifier: created_at, userPrefs, uploads/avatars.
func wordLike(text string) bool {
	return joinedWords().MatchString(text) && !unpronounceable().MatchString(text)
}

// randomRuns returns the runs of at least length letters and digits that no person would make up.
func randomRuns(text string, length int) []string {
	const fewestDigits = 3
	runs := strings.FieldsFunc(text, func(r rune) bool { return r > 'z' || r == '_' || !isWordByte(byte(r)) })
	return slices.DeleteFunc(runs, func(run string) bool {
		mixedCase := min(count(run, isUpper), count(run, isLower)) > len(run)/5 && !wordLike(run)
		return len(run) < length || count(run, isDigit) < fewestDigits && !mixedCase
	})
}
