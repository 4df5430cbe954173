package model

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// The wire formats, as wire_api spells them.
const (
	Responses = "responses"
	Chat      = "chat"
	Anthropic = "anthropic"
)

// A Provider is a [model_providers.NAME] table: where and how to reach models.
// A table that is named after a preset need only hold what differs from it.
type Provider struct {
	Name    string `toml:"name"`
	BaseURL string `toml:"base_url"`
	WireAPI string `toml:"wire_api"`

	EnvKey             string `toml:"env_key"` // the variable that holds the key
	EnvKeyInstructions string `toml:"env_key_instructions"`
	BearerToken        string `toml:"experimental_bearer_token"`

	QueryParams    map[string]string `toml:"query_params"`
	HTTPHeaders    map[string]string `toml:"http_headers"`
	EnvHTTPHeaders map[string]string `toml:"env_http_headers"` // header to variable

	RequestMaxRetries   *int `toml:"request_max_retries"`
	StreamMaxRetries    *int `toml:"stream_max_retries"`
	StreamIdleTimeoutMs int  `toml:"stream_idle_timeout_ms"`
}

// maxRetries caps the two retry settings.
const maxRetries = 100

// Validate checks the keys that a table has.
func (p Provider) Validate() error {
	if formatOf(p.WireAPI) == nil {
		return fmt.Errorf("wire_api is %q; it must be %s, %s or %s", p.WireAPI, Responses, Chat, Anthropic)
	}
	if p.BaseURL != "" {
		if _, err := parseBaseURL(p.BaseURL); err != nil {
			return err
		}
	}
	// People paste the key itself here, so the message must not repeat the value.
	if strings.ContainsAny(p.EnvKey, "-= ") {
		return errors.New("env_key must be the name of the variable that holds the key, such as MY_API_KEY")
	}
	for _, retries := range []*int{p.RequestMaxRetries, p.StreamMaxRetries} {
		if retries != nil && (*retries < 0 || *retries > maxRetries) {
			return fmt.Errorf("request_max_retries and stream_max_retries must be from 0 to %d", maxRetries)
		}
	}
	if p.StreamIdleTimeoutMs < 0 {
		return errors.New("stream_idle_timeout_ms cannot be negative")
	}
	return nil
}

func parseBaseURL(text string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("base_url must be an address such as https://example.com/v1")
	}
	return base, nil
}
