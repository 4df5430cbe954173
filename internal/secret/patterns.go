package secret

import (
	"slices"
	"strings"
	"sync"

	"agent-sidecar/internal/lazy"
)

// recognise finds the secrets that show what they are, without being known.
func recognise(text string) []span {
	return slices.Concat(privateKeyLines(text), vendorTokens(text), urlPasswords(text), assignedSecrets(text))
}

// vendorPrefixes gives the least number of characters that follow each prefix in a token.
var vendorPrefixes = map[string]int{
	"AGE-SECRET-KEY-": 50, "AIza": 35, "AKIA": 16, "ASIA": 16, "GOCSPX-": 24, "SG.": 60,
	"dapi": 32, "dckr_pat_": 24, "dop_v1_": 60, "gho_": 30, "ghp_": 30, "ghr_": 30, "ghs_": 30, "ghu_": 30,
	"github_pat_": 50, "glpat-": 20, "gsk_": 40, "hf_": 30, "hvs.": 24, "lin_api_": 36, "npm_": 36,
	"pypi-": 50, "rk_live_": 20, "shpat_": 32, "sk-": 20, "sk_live_": 20, "sk_test_": 20, "sntrys_": 40,
	"tskey-": 24, "whsec_": 24, "xai-": 40, "xapp-": 24, "xoxb-": 24, "xoxp-": 24, "ya29.": 40,
	"discord.com/api/webhooks/": 60, "hooks.slack.com/services/": 40,
}

var vendors = sync.OnceValue(func() *dictionary {
	var prefixes dictionary
	for prefix := range vendorPrefixes {
		prefixes.add(prefix)
	}
	return &prefixes
})

func vendorTokens(text string) (spans []span) {
	ends := map[string]int{} // by prefix, so that no body is read twice
	for start, prefix := range vendors().in(text) {
		if start < ends[prefix] || !startsWord(text, start) {
			continue
		}
		body, separator := start+len(prefix), prefix[len(prefix)-1]
		end := body + leading(text[body:], func(c byte) bool { return isNameByte(c) || c == separator })
		if separator == '/' {
			start = body // the address of a webhook is no secret
		}
		// A name, such as npm_config_fetch_retry_maxtimeout_in_ms, has no random part.
		if ends[prefix] = end; end-body >= vendorPrefixes[prefix] && generated(text[body:end]) {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}

var (
	awsKeyID     = lazy.Regexp(`^[A-Z0-9]{16}$`)
	numberedWord = lazy.Regexp(`^[a-z]+\d+$`)
)

// generated tells the body of a token from a name, such as that of npm_config_fetch_retry_maxtimeout_in_ms.
func generated(body string) bool {
	return awsKeyID().MatchString(body) && literal(body) ||
		slices.ContainsFunc(randomRuns(body, 10), func(run string) bool { return !numberedWord().MatchString(run) })
}

var (
	inUser     = noneOf("/:@\"'`<>[]=")
	inPassword = noneOf("\"'`<>[]\\")
	// afterHost is what follows the colon when it does not start a password: a port, a path or an image's tag.
	afterHost = lazy.Regexp(`^((\d{2,5}|\$\w+)[/?,;]|[a-z._-]*/[a-z._/-]*@)|@sha256:`)
)

// longestPassword bounds the search for its end.
const longestPassword = 512

// urlPasswords finds them in scheme://user:password@host, and in user:password@tcp(host) as Go's MySQL driver has it.
func urlPasswords(text string) (spans []span) {
	for at := range occurrences(text, "://") {
		user := at + len("://")
		colon := user + leading(text[user:], inUser)
		if !strings.HasPrefix(text[colon:], ":") {
			continue
		}
		rest, _, _ := strings.Cut(text[colon+1:min(colon+longestPassword, len(text))], "://")
		rest = rest[:leading(rest, inPassword)]
		first := strings.IndexByte(rest, '@')
		if first < 0 || afterHost().MatchString(rest) {
			continue
		}
		// People leave a password's own @ and / as they are.
		end := strings.LastIndexByte(rest[:first+leading(rest[first:], noneOf("/?,"))], '@')
		if password := rest[:end]; literal(password) && password != text[user:colon] {
			spans = append(spans, span{colon + 1, colon + 1 + end})
		}
	}
	for _, address := range []string{"@tcp(", "@unix("} {
		from := 0
		for at := range occurrences(text, address) {
			login := text[at-trailing(text[from:at], inPassword) : at]
			login, from = login[strings.LastIndex(login, "://")+1:], at+len(address)
			if user, password, _ := strings.Cut(login, ":"); literal(password) && !strings.HasSuffix(user, password) {
				spans = append(spans, span{at - len(password), at})
			}
		}
	}
	return spans
}
