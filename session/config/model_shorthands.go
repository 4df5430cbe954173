package config

import (
	"cmp"
	"maps"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/model"
)

// ModelShorthands are Codex's top-level keys for what Models and Providers hold.
// Load merges them into those.
type ModelShorthands struct {
	ContextWindow   int    `toml:"model_context_window"`
	CompactLimit    int    `toml:"model_auto_compact_token_limit"`
	MaxOutputTokens int    `toml:"model_max_output_tokens"`
	OpenAIBaseURL   string `toml:"openai_base_url"`
}

func (c *Config) expandModelShorthands(file *tomlfile.File) error {
	if err := cmp.Or(
		file.At("model_context_window").Wrap(thread.ModelInfo{ContextWindow: c.ContextWindow}.Validate()),
		notNegative(file.At("model_auto_compact_token_limit")),
		notNegative(file.At("model_max_output_tokens")),
		httpURL(file.At("openai_base_url")),
	); err != nil {
		return err
	}
	if c.ContextWindow+c.CompactLimit+c.MaxOutputTokens != 0 {
		every := c.Models[model.Every]
		every.ContextWindow = cmp.Or(every.ContextWindow, c.ContextWindow)
		every.CompactLimit = cmp.Or(every.CompactLimit, c.CompactLimit)
		every.MaxOutputTokens = cmp.Or(every.MaxOutputTokens, c.MaxOutputTokens)
		c.Models = with(c.Models, model.Every, every)
	}
	if c.OpenAIBaseURL != "" {
		openAI := c.Providers["openai"]
		openAI.BaseURL = cmp.Or(openAI.BaseURL, c.OpenAIBaseURL)
		c.Providers = with(c.Providers, "openai", openAI)
	}
	return nil
}

// with sets an entry of a table that may be nil.
func with[V any](table map[string]V, name string, value V) map[string]V {
	joined := map[string]V{}
	maps.Copy(joined, table)
	joined[name] = value
	return joined
}
