package thread

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ModelInfo is what we know about a model. It is also a [models.NAME] table.
type ModelInfo struct {
	Name            string   `json:"name"                     toml:"-"`
	ContextWindow   int      `json:"contextWindow"            toml:"context_window"`
	MaxOutputTokens int      `json:"maxOutputTokens,omitzero" toml:"max_output_tokens"`
	Efforts         []string `json:"efforts"                  toml:"efforts"`
	Thinking        Thinking `json:"-"                        toml:"thinking"`
	CompactLimit    int      `json:"-" toml:"auto_compact_token_limit"`
	Price           Price    `json:"-" toml:"price"`
}

// A Price is in US dollars for a million tokens. The two for the cache default to Input.
type Price struct {
	Input       float64 `toml:"input"`
	CachedInput float64 `toml:"cached_input"`
	CacheWrite  float64 `toml:"cache_write"`
	Output      float64 `toml:"output"`
}

// Of returns what one request costs, in dollars.
func (p Price) Of(u Usage) float64 {
	part := func(tokens int, price float64) float64 { return float64(max(tokens, 0)) * price / 1e6 }
	return part(u.Input-u.CachedInput-u.CacheWrite, p.Input) + part(u.CachedInput, cmp.Or(p.CachedInput, p.Input)) +
		part(u.CacheWrite, cmp.Or(p.CacheWrite, p.Input)) + part(u.Output, p.Output)
}

func (p Price) valid() bool {
	const ceiling = 1e6 // a dollar a token
	return p == Price{} || p.Input > 0 && p.Output > 0 && min(p.CachedInput, p.CacheWrite) >= 0 &&
		max(p.Input, p.CachedInput, p.CacheWrite, p.Output) <= ceiling
}

const maxWindow = 1_000_000_000

// Thinking says how a model is asked to reason.
type Thinking string

// The ways of asking.
const (
	OnEffort Thinking = "on-effort" // only when an effort is set
	Adaptive Thinking = "adaptive"  // always; the model decides how much
	Budgeted Thinking = "budget"    // when an effort is set, as a number of tokens
)

// Validate checks a [models.NAME] table, in which every key is optional.
func (i ModelInfo) Validate() error {
	if i.ContextWindow < 0 || i.MaxOutputTokens < 0 || i.CompactLimit < 0 || i.ContextWindow > maxWindow {
		return fmt.Errorf("a number of tokens must be from 0 to %d", maxWindow)
	}
	if !i.Price.valid() {
		return errors.New("price needs input and output, and each of its numbers must be the dollars for a million tokens, above 0")
	}
	if !slices.Contains([]Thinking{"", OnEffort, Adaptive, Budgeted}, i.Thinking) {
		return fmt.Errorf("thinking is %q; it must be %s, %s or %s", i.Thinking, OnEffort, Adaptive, Budgeted)
	}
	return nil
}

// CheckEffort refuses a reasoning effort that the model lacks. "" is its default.
func (i ModelInfo) CheckEffort(effort string) error {
	switch {
	case effort == "" || slices.Contains(i.Efforts, effort):
		return nil
	case len(i.Efforts) == 0:
		return fmt.Errorf("the model %s takes no reasoning effort", i.Name)
	}
	return fmt.Errorf("the model %s has no reasoning effort %q; it has %s", i.Name, effort, strings.Join(i.Efforts, ", "))
}

// CompactAt is the number of tokens beyond which a history should be compacted.
func (i ModelInfo) CompactAt() int {
	return min(cmp.Or(i.CompactLimit, i.ContextWindow/100*85), i.ContextWindow)
}

// Usage counts the tokens of one request. Input includes CachedInput and CacheWrite.
type Usage struct {
	Input       int `json:"input"`
	CachedInput int `json:"cachedInput"`
	CacheWrite  int `json:"cacheWrite,omitzero"`
	Output      int `json:"output"`
	// CostUSD is 0 where the price is not known.
	CostUSD float64 `json:"costUsd,omitzero"`
}

// Dollars writes a cost in cents, or more finely if it is below ten of them.
func Dollars(cost float64) string {
	if cost < 0.1 {
		return fmt.Sprintf("$%.4f", cost)
	}
	return fmt.Sprintf("$%.2f", cost)
}

// A ModelChoice is the model that a new thread starts with.
type ModelChoice struct {
	Provider        string `json:"provider"`
	Model           string `json:"model"`
	ReasoningEffort string `json:"reasoningEffort,omitzero"`
}

// A ModelSetup is a provider and one of its models. With a BaseURL, it is a provider that config.toml has yet to get.
type ModelSetup struct {
	Provider string `json:"provider"`
	Model    string `json:"model,omitzero"`
	BaseURL  string `json:"baseUrl,omitzero"`
	WireAPI  string `json:"wireApi,omitzero"`
	EnvKey   string `json:"envKey,omitzero"`
}
