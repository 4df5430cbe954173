package secret

import (
	"iter"
	"regexp"
	"strings"
	"unicode"
)

// A span is text[start:end].
type span struct{ start, end int }

// recognise finds the secrets that show what they are, without being known.
func recognise(text string) []span {
	spans := privateKeyLines(text)
	for _, find := range []func(string) []span{vendorTokens, urlPasswords, assignedTokens} {
		spans = append(spans, find(text)...)
	}
	return spans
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

// vendorPrefixes gives the least number of characters that follow each prefix in a token.
var vendorPrefixes = map[string]int{
	"AGE-SECRET-KEY-": 50, "AIza": 35, "AKIA": 16, "ASIA": 16, "GOCSPX-": 24, "SG.": 60,
	"dapi": 32, "dckr_pat_": 24, "dop_v1_": 60, "gho_": 30, "ghp_": 30, "ghr_": 30, "ghs_": 30, "ghu_": 30,
	"github_pat_": 50, "glpat-": 20, "gsk_": 40, "hf_": 30, "hvs.": 24, "lin_api_": 36, "npm_": 36,
	"pypi-": 50, "rk_live_": 20, "shpat_": 32, "sk-": 20, "sk_live_": 20, "sk_test_": 20, "sntrys_": 40,
	"tskey-": 24, "whsec_": 24, "xai-": 40, "xapp-": 24, "xoxb-": 24, "xoxp-": 24, "ya29.": 40,
}

func vendorTokens(text string) (spans []span) {
	for prefix, least := range vendorPrefixes {
		end := 0
		for start := range occurrences(text, prefix) {
			if start < end || !startsWord(text, start) {
				continue
			}
			body := start + len(prefix)
			end = body + leading(text[body:], func(c byte) bool {
				return isWordByte(c) || c == '-' || c == '.' && strings.HasSuffix(prefix, ".")
			})
			if end-body >= least && generated(text[body:end]) {
				spans = append(spans, span{start, end})
			}
		}
	}
	return spans
}

// generated tells the body of a token from a name, such as that of npm_config_fetch_retry_maxtimeout_in_ms.
func generated(body string) bool {
	for _, run := range longRun.FindAllString(body, -1) {
		if upper := count(run, unicode.IsUpper); count(run, unicode.IsDigit) > 0 || upper > len(run)/4 && upper < len(run) {
			return true
		}
	}
	return false
}

var urlPassword = regexp.MustCompile("://[^\\s/:@\"'`<>\\[\\]]*:([^\\s/?\"'`<>\\[\\]\\\\]+)@(sha256:)?")

func urlPasswords(text string) (spans []span) {
	if !strings.Contains(text, "@") { // far quicker than the pattern
		return nil
	}
	for _, match := range urlPassword.FindAllStringSubmatchIndex(text, -1) {
		if isImageDigest := match[4] >= 0; !isImageDigest && literal(text[match[2]:match[3]]) {
			spans = append(spans, span{match[2], match[3]})
		}
	}
	return spans
}

// assignedTokens finds a random value directly after a secret's NAME=, as env and shell scripts have it.
func assignedTokens(text string) (spans []span) {
	const shortestRun = 10
	isAssigned := func(c byte) bool { return isTokenByte(c) || isQuote(c) }
	end := 0
	for at := range occurrences(text, "=") {
		if at < end || leading(text[at+1:min(at+1+shortestRun, len(text))], isAssigned) < shortestRun || !assignsSecret(text[:at]) {
			continue
		}
		start := at + 1 + leading(text[at+1:], isQuote)
		end = start + leading(text[start:], isTokenByte)
		if value := text[start:end]; !strings.HasPrefix(text[end:], "(") && len(randomRuns(value, shortestRun)) > 0 && literal(value) {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}

// assignsSecret reports whether text ends with the name of a secret variable.
func assignsSecret(text string) bool {
	name := text[len(text)-trailing(text, isWordByte):]
	return len(name) > 1 && !strings.ContainsFunc(name, unicode.IsLower) && secretName(name)
}

const (
	// keyLineLength is the least that a full line of a key has.
	keyLineLength = 40
	// keyLineGap allows for headers, and for what grep or diff puts before each line.
	keyLineGap = 256
)

var (
	keyMarker   = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]+-----`)
	keyPart     = regexp.MustCompile(keyMarker.String() + `|(?:\\n)?([A-Za-z0-9+/]{40,}=*)`)
	keyLastLine = regexp.MustCompile(`(?:\\n)?([A-Za-z0-9+/]{4,}=*)(?:\\n|\r?\n)`)
)

// privateKeyLines finds the base64 that follows a private key's first marker or
// leads up to its last, since output may show only one end. Each line is a span
// of its own, so that the text keeps its line numbers.
func privateKeyLines(text string) (spans []span) {
	if !strings.Contains(text, "PRIVATE KEY") {
		return nil
	}
	var lines []span
	inKey, previousEnd := false, 0
	endBlock := func() {
		if inKey {
			spans = append(spans, lines...)
		}
		lines, inKey = nil, false
	}
	for _, match := range keyPart.FindAllStringSubmatchIndex(text, -1) {
		part, gap := text[match[0]:match[1]], text[previousEnd:match[0]]
		if len(gap) > keyLineGap {
			endBlock()
		}
		switch private := strings.Contains(part, "PRIVATE KEY"); {
		case strings.HasPrefix(part, "-----BEGIN"):
			endBlock()
			inKey = private
		case strings.HasPrefix(part, "-----END"):
			if last := keyLastLine.FindStringSubmatchIndex(gap); last != nil && len(lines) > 0 {
				lines = append(lines, span{previousEnd + last[2], previousEnd + last[3]})
			}
			inKey = private
			endBlock()
		case count(part, unicode.IsUpper) >= keyLineLength/5: // a long path has fewer
			lines = append(lines, span{match[4], match[5]})
		}
		previousEnd = match[1]
	}
	endBlock()
	return spans
}

func isWordByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func isTokenByte(c byte) bool { return isWordByte(c) || strings.IndexByte("+/=.~-", c) >= 0 }

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// startsWord also accepts an offset after an escape such as \n, as in JSON.
func startsWord(text string, at int) bool {
	return at == 0 || !isWordByte(text[at-1]) || at > 1 && text[at-2] == '\\'
}

// leading counts the bytes of a class at the start of text, and trailing those at its end.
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
