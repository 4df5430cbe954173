package secret

import (
	"strings"

	"agent-sidecar/internal/lazy"
)

const (
	// shortestGuessed is the least length of a value that is taken for a secret by its looks.
	shortestGuessed = 8
	longestGuessed  = 4096
)

var (
	inQuotes = noneOf("\"'`\\")
	// A bare value ends where a shell, a URL or a list would go on.
	inBareValue    = noneOf("\"'`\\,;<>()[]{}|")
	nextParameter  = lazy.Regexp(`&(&|[\w.-]+=)`)
	environmentKey = lazy.Regexp(`^[A-Z0-9_]+$`)

	// identifier is a name in code, with digits only at the ends of its words: config.sha256Key, KEY_V2.
	identifier = lazy.Regexp(`^[-*&$@:!]*[A-Za-z_]+(\d+[A-Z_][A-Za-z_]+)?\d*([-./:_]+[A-Za-z_]*\d*([A-Z_][A-Za-z_]+)?)*[!?]?$`)
	// numberedName is an identifier that may well be a password: Summer2024.
	numberedName = lazy.Regexp(`^[A-Za-z]*[a-z][A-Za-z]*\d{2,}[!?]?$`)
	// expression is a number, a format string or a regular expression.
	expression = lazy.Regexp(`^(-?0[xX][0-9a-fA-F_]{1,16}|[-+\d.:_]+)[a-zA-Z]{0,3}$|^%[-+#.\d]*[dqsvx]|\{\w*\}|\(\?|\[\^?\w-\w`)
)

// assignedSecrets finds the values that follow a secret's name, and that are neither words nor code.
func assignedSecrets(text string) (spans []span) {
	for _, sign := range []string{"=", ":"} {
		end := 0
		for at := range occurrences(text, sign) {
			if at < end {
				continue
			}
			value, isSecret := assignedAt(text, at)
			if end = value.end; isSecret {
				spans = append(spans, value)
			}
		}
	}
	return spans
}

// assignedAt looks at the name before the sign at text[at], and the value after it.
func assignedAt(text string, at int) (found span, isSecret bool) {
	start := at + 1 + leading(text[at+1:], isBlank)
	spaced, class := start > at+1, inBareValue
	quoted := start < len(text) && isQuote(text[start])
	if quoted {
		start, class = start+1, inQuotes
	}
	if text[at] == ':' && !spaced && !quoted || leading(text[start:min(start+shortestGuessed, len(text))], class) < shortestGuessed || text[start] == '=' {
		return span{}, false
	}
	name := assignedName(text[:at+1])
	kind := kindOf(name)
	if isTestResult := name == "PASS" && text[at] == ':'; kind == ordinaryName || isTestResult {
		return span{}, false
	}
	value := text[start:min(start+longestGuessed, len(text))]
	value = value[:leading(value, class)]
	if next := nextParameter().FindStringIndex(value); next != nil && !quoted {
		value = value[:next[0]]
	}
	found = span{start, start + len(value)}
	if isCall := leading(text[found.end:], func(c byte) bool { return c == '(' || c == '[' }) > 0; isCall ||
		len(value) < shortestGuessed || !literal(value) || expression().MatchString(value) || strings.Contains(value, "://") {
		return found, false
	}
	// Source code is full of made-up passwords for tests, so a quoted value needs a variable's name.
	isVariable := environmentKey().MatchString(name)
	switch {
	case isVariable && (kind == secretName || !spaced) && len(randomRuns(value, 10)) > 0:
		return found, true
	case kind == ambiguousName:
		return found, false
	case identifier().MatchString(value):
		return found, (isVariable || !spaced) && numberedName().MatchString(value)
	default:
		return found, count(value, isDigit) > 0 && (isVariable || !quoted) || len(randomRuns(value, 16)) > 0
	}
}
