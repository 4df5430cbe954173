package model

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
)

// Servers word an overflow in many ways, but each names what is too large, and says that it is.
var overflowWording = sync.OnceValue(func() *regexp.Regexp {
	const (
		subject = `\b(prompts?|inputs?|context|conversation|messages|request|payload|sequence)\b`
		excess  = `\b(exceed\w*|overflow\w*|too (long|large|big)|(longer|larger|greater) than|not fit|is full)\b`
		measure = `\b(tokens?|length|size)\b`
		near    = `[^.;]{0,80}`
	)
	return regexp.MustCompile(strings.Join([]string{
		`\bcontext (length|size|window|limit|overflow)`,
		subject + `( \w+){0,2} (too (long|large|big)|is full|overflow)`,
		subject + near + measure + near + excess,
		subject + near + excess + near + `\btokens?\b`,
		`(maximum|reduce the) (\w+ )?(prompt|input|model|sequence) (length|size)`,
		`(maximum number of|too many( input| prompt)?) tokens|token limit|length of the messages`,
	}, "|"))
})

// contextFull reports whether the server says that the request is too long.
func (f *fault) contextFull() bool {
	said := strings.ToLower(strings.ReplaceAll(f.code+". "+f.message, "_", " "))
	switch {
	case f.status == http.StatusRequestEntityTooLarge:
		return true
	case f.declined, f.garbled, f.status == http.StatusTooManyRequests, mentions(f.code, "429"),
		f.status == http.StatusUnauthorized, f.status == http.StatusPaymentRequired, f.status == http.StatusForbidden:
		return false
	case mentions(said, "rate limit", "per min", "per hour", "per day", "per month", "daily", "weekly", "monthly", "quota", "throttl"):
		return false // a limit on tokens over time
	case mentions(said, "deadline exceeded", "timed out", "took too long", "queue", "memory"):
		return false // the server is short of something, however long the request is
	case mentions(said, "image", "tools.", "tools[") && !mentions(said, "context"):
		return false // one part is too large, and the request can go without it
	}
	return overflowWording().MatchString(said)
}

// MayBeOverflow reports whether err refuses a request for a cause that we do not know, and that could be its length.
func MayBeOverflow(err error) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && (f.status == http.StatusBadRequest || f.status == http.StatusUnprocessableEntity) && f.aboutContent() && !f.quotaSpent() &&
		!mentions(f.code+" "+f.message, "policy", "filter", "safety", "moderation", "flagged")
}
