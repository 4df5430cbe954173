package secret

import (
	"slices"
	"strings"
)

// A nameKind says what a name, such as that of a variable, tells about its value.
type nameKind int

const (
	ordinaryName  nameKind = iota // PORT, PASSWORD_MIN_LENGTH
	ambiguousName                 // STRIPE_KEY, but also SORT_KEY
	secretName                    // DB_PASSWORD, API_KEY_OPENWEATHER
)

var (
	// secretWords count as whole words, and secretSuffixes also in PGPASSWORD.
	secretWords    = []string{"pass", "pat", "pepper", "pw", "pwd"}
	secretSuffixes = []string{"accesskey", "apikey", "credential", "credentials", "passphrase", "passwd", "password", "secret", "secretkey", "token"}
	ambiguousWords = []string{"auth", "dsn", "key", "keys", "salt"}
	// secretKeys are the words that make the KEY after them a secret.
	secretKeys = []string{"access", "api", "app", "auth", "encryption", "jwt", "license", "master", "private", "secret", "signing"}
	// attributes say something about a secret, without being it.
	attributes = strings.Fields(`
		addr address age alg algorithm arn audience backend bits callback class cmd command cookie cost count days dir domain
		email enabled encoding endpoint env expiration expire expires expiry field file format hasher header helper host hours
		id interval issuer label len length lifetime limit location max method min minutes mode model ms name param path policy
		port prefix provider regex region required rounds scheme scope seconds server service size sock socket source store
		strategy time timeout ttl type uri url user username var version`)
)

// kindOf goes by the name's last word that says anything.
func kindOf(name string) nameKind {
	if name == "PWD" || strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
		return ordinaryName
	}
	kind, previous := ordinaryName, ""
	for _, word := range wordsOf(name) {
		switch {
		case slices.Contains(secretWords, word), word == "key" && slices.Contains(secretKeys, previous),
			slices.ContainsFunc(secretSuffixes, func(suffix string) bool { return strings.HasSuffix(word, suffix) }):
			kind = secretName
		case slices.Contains(ambiguousWords, word):
			kind = max(kind, ambiguousName)
		case kind == ambiguousName && previous == "auth", kind != ordinaryName && slices.Contains(attributes, word):
			kind = ordinaryName
		}
		previous = word
	}
	return kind
}

// wordsOf splits npmAuthToken and NPM_AUTH_TOKEN alike, into lower-case words.
func wordsOf(name string) (words []string) {
	for name != "" {
		end := leading(name, isUpper)
		if end > 1 && leading(name[end:], isLower) > 0 {
			end-- // as in APIKey
		} else {
			end += leading(name[end:], isLower)
		}
		if end > 0 {
			words = append(words, strings.ToLower(name[:end]))
		}
		name = name[max(end, 1):]
	}
	return words
}

// assignedName returns the name that text ends with, if the signs that give it a value follow it.
func assignedName(text string) string {
	const longestSigns, longestName = 64, 128
	text = text[max(len(text)-longestSigns-longestName, 0):]
	before := strings.TrimRight(text, "=:>\"'\\ \t")
	if !strings.ContainsAny(text[len(before):], "=:>") {
		return ""
	}
	return before[len(before)-trailing(before, isNameByte):]
}
