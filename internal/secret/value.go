// Package secret finds secret values, and replaces them in text with placeholders.
// It does no I/O.
package secret

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A Value is one secret, on one line.
type Value struct {
	// Name is the variable or key that holds it, if any.
	Name string `json:"name,omitzero"`
	Text string `json:"text"`
}

// minLength spares flags and numbers, such as "1" and "off".
const minLength = 4

// distinctive reports whether the value can be masked wherever it occurs. One
// such as "postgres" also occurs in code, so it is masked only after its name.
func (v Value) distinctive() bool {
	const longestWord, shortestMixed, shortestOther = 15, 6, 8
	has := func(class func(rune) bool) bool { return strings.ContainsFunc(v.Text, class) }
	switch {
	case v.Name == "" || len(v.Text) > longestWord:
		return true
	case has(unicode.IsLetter) && has(unicode.IsDigit):
		return len(v.Text) >= shortestMixed
	default:
		return len(v.Text) >= shortestOther && !plainWords.MatchString(v.Text)
	}
}

var (
	plainWords = regexp.MustCompile(`^[A-Z]?[a-z_. -]+$`)
	nameWords  = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

	// secretEndings count as a whole last word, and secretSuffixes also in PGPASSWORD.
	secretEndings  = []string{"auth", "dsn", "key", "keys", "pass", "pat", "pepper", "pw", "pwd", "salt"}
	secretSuffixes = []string{"accesskey", "apikey", "credential", "credentials", "passphrase", "passwd", "password", "secret", "secretkey", "token"}
	// qualifiers follow the word that counts, as in SECRET_KEY_BASE and API_TOKEN_PROD.
	qualifiers = []string{"b", "base", "dev", "live", "new", "old", "prod", "production", "staging", "test", "v", "value"}
)

// secretName goes by the last word, so DB_PASSWORD is one and PASSWORD_MIN_LENGTH is not.
func secretName(name string) bool {
	if name == "PWD" || strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
		return false
	}
	for _, word := range slices.Backward(nameWords.FindAllString(name, -1)) {
		if word = strings.ToLower(word); !slices.Contains(qualifiers, word) {
			return slices.Contains(secretEndings, word) ||
				slices.ContainsFunc(secretSuffixes, func(suffix string) bool { return strings.HasSuffix(word, suffix) })
		}
	}
	return false
}

var (
	// reference is text that points to a secret or stands in for one: a variable, a template, a path.
	reference = regexp.MustCompile(`^\$[A-Za-z_]+$|\$[{(]|\{\{|^\{.*\}$|^%(\w+%|\(.*)$|^<.*>$|^[*xX.]+$|^(~|\.\.?)?(/[a-z_.][\w.-]*)+$`)
	// stockValue is what examples and switches use.
	stockValue = regexp.MustCompile(`^(?i:true|false|none|null|pass|passwd|password|secret|token)$`)
	longRun    = regexp.MustCompile(`[A-Za-z0-9]{10,}`)
)

// literal reports whether text could be a secret itself.
func literal(text string) bool {
	return len(text) >= minLength && !reference.MatchString(text) && !stockValue.MatchString(text) && !strings.Contains(text, placeholderStart)
}

// randomRuns returns the runs of at least length letters and digits that no person would make up.
func randomRuns(text string, length int) []string {
	const fewestDigits = 3
	return slices.DeleteFunc(longRun.FindAllString(text, -1), func(run string) bool {
		return len(run) < length || count(run, unicode.IsDigit) < fewestDigits
	})
}

func count(text string, class func(rune) bool) (n int) {
	for _, r := range text {
		if class(r) {
			n++
		}
	}
	return n
}
