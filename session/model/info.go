package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Info is what we know about a model. It is also a [models.NAME] table.
type Info struct {
	Name            string   `json:"name"                     toml:"-"`
	ContextWindow   int      `json:"contextWindow"            toml:"context_window"`
	MaxOutputTokens int      `json:"maxOutputTokens,omitzero" toml:"max_output_tokens"`
	Efforts         []string `json:"efforts"                  toml:"efforts"`
	Thinking        Thinking `json:"-"                        toml:"thinking"`
	CompactLimit    int      `json:"-" toml:"auto_compact_token_limit"`
}

// Every names the [models] table that applies to all models.
const Every = "*"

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
func (i Info) Validate() error {
	if i.ContextWindow < 0 || i.MaxOutputTokens < 0 || i.CompactLimit < 0 || i.ContextWindow > maxWindow {
		return fmt.Errorf("a number of tokens must be from 0 to %d", maxWindow)
	}
	if !slices.Contains([]Thinking{"", OnEffort, Adaptive, Budgeted}, i.Thinking) {
		return fmt.Errorf("thinking is %q; it must be %s, %s or %s", i.Thinking, OnEffort, Adaptive, Budgeted)
	}
	return nil
}

// CheckEffort refuses a reasoning effort that the model lacks. "" is its default.
func (i Info) CheckEffort(effort string) error {
	switch {
	case effort == "" || slices.Contains(i.Efforts, effort):
		return nil
	case len(i.Efforts) == 0:
		return fmt.Errorf("the model %s takes no reasoning effort", i.Name)
	}
	return fmt.Errorf("the model %s has no reasoning effort %q; it has %s", i.Name, effort, strings.Join(i.Efforts, ", "))
}

// CompactAt is the number of tokens beyond which a history should be compacted.
func (i Info) CompactAt() int {
	return min(cmp.Or(i.CompactLimit, i.ContextWindow/100*85), i.ContextWindow)
}

// over fills the gaps in i from base.
func (i Info) over(base Info) Info {
	i.ContextWindow = cmp.Or(i.ContextWindow, base.ContextWindow)
	i.MaxOutputTokens = cmp.Or(i.MaxOutputTokens, base.MaxOutputTokens)
	i.CompactLimit = cmp.Or(i.CompactLimit, base.CompactLimit)
	i.Thinking = cmp.Or(i.Thinking, base.Thinking)
	if i.Efforts == nil {
		i.Efforts = base.Efforts
	}
	return i
}

// families holds the built-in facts. The first whose prefix begins a model's name applies.
var families = []struct {
	prefix         string
	window, output int
	efforts        string
	thinking       Thinking
}{
	{"gpt-6", 272_000, 0, "low medium high xhigh max", Adaptive},
	{"gpt-5.1", 272_000, 0, "none low medium high", Adaptive},
	{"gpt-5.", 272_000, 0, "none low medium high xhigh", Adaptive},
	{"gpt-5", 272_000, 0, "minimal low medium high", Adaptive},
	{"gpt-4.1", 1_000_000, 0, "", OnEffort},
	{"gpt-4o", 128_000, 0, "", OnEffort},
	{"o3", 200_000, 0, "low medium high", Adaptive},
	{"o4", 200_000, 0, "low medium high", Adaptive},
	{"claude-haiku-4-5", 200_000, 64_000, "low medium high", Budgeted},
	{"claude-sonnet-4-5", 200_000, 64_000, "low medium high", Budgeted},
	{"claude-opus-4-5", 200_000, 64_000, "low medium high", Budgeted},
	{"claude-sonnet-4-6", 200_000, 64_000, "low medium high max", Adaptive},
	{"claude-opus-4-6", 200_000, 64_000, "low medium high max", Adaptive},
	{"claude-", 200_000, 64_000, "low medium high xhigh max", Adaptive},
}

// builtIn returns the facts for a name, which a gateway may have prefixed with "vendor/".
func builtIn(name string) Info {
	name = strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	for _, f := range families {
		// A model such as gpt-5-chat-latest has neither the window nor the reasoning of its family.
		if strings.HasPrefix(name, f.prefix) && !strings.Contains(name, "-chat") {
			return Info{ContextWindow: f.window, MaxOutputTokens: f.output, Efforts: strings.Fields(f.efforts), Thinking: f.thinking}
		}
	}
	return Info{ContextWindow: 128_000, Efforts: strings.Fields("none minimal low medium high xhigh max"), Thinking: OnEffort}
}
