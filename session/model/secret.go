package model

import (
	"net/url"
	"slices"
	"strings"
)

// minSecret spares placeholders such as "ollama", which are also ordinary words.
const minSecret = 12

// secrets returns everything in p that would let someone else use the account.
func (p Provider) secrets(key string, getenv func(string) string) []string {
	found := []string{key}
	for _, variable := range p.EnvHTTPHeaders {
		found = append(found, getenv(variable))
	}
	for _, table := range []map[string]string{p.HTTPHeaders, p.QueryParams} {
		for name, value := range table {
			if mentions(name, "auth", "key", "token", "secret") {
				found = append(found, value)
			}
		}
	}
	if base, err := url.Parse(p.BaseURL); err == nil {
		password, _ := base.User.Password()
		found = append(found, password)
	}
	for i, secret := range found {
		found[i] = strings.TrimPrefix(strings.TrimSpace(secret), "Bearer ")
	}
	return slices.DeleteFunc(found, func(secret string) bool { return len(secret) < minSecret })
}

func redact(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

// mentions reports whether text holds any of the lower-case phrases, in any case.
func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
