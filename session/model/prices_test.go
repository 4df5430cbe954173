package model

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
)

func TestWhatARequestCosts(t *testing.T) {
	short := thread.Usage{Input: 100_000, CachedInput: 70_000, CacheWrite: 20_000, Output: 1000}
	long := thread.Usage{Input: 300_000, Output: 1000}
	catalog := NewCatalog(map[string]Provider{"gemini": {BaseURL: "http://127.0.0.1:1"}},
		map[string]thread.ModelInfo{"gpt-5.4": {Price: thread.Price{Input: 1, Output: 10}}},
		func(name string) string {
			return map[string]string{"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k"}[name]
		})
	for _, tc := range []struct {
		provider, name string
		used           thread.Usage
		want           float64
	}{
		{"anthropic", "claude-sonnet-5-6", short, 0.02 + 0.007 + 0.05 + 0.01},
		{"anthropic", "claude-haiku-4-5-20251001", long, 0.3 + 0.005},
		{"openai", "gpt-6.2-sol", long, 1.2 + 0.015},
		{"openai", "gpt-5.5-2026-04-23", short, 0.15 + 0.035 + 0.03},
		{"openai", "gpt-5.4", short, 0.1 + 0.01}, // the user's price
		{"openai", "gpt-5.5-pro", short, 0},
		{"gemini", "gemini-3.8-flash", short, 0}, // at another address
		{"ollama", "gpt-5.5", short, 0},
	} {
		opened, info, err := catalog.Open(tc.provider, tc.name)
		require.NoError(t, err)
		assert.InDelta(t, tc.want, opened.(*client).preset.prices.cost(info, tc.used), 1e-9, tc.name)
	}
}

func TestAPriceMustBeWhole(t *testing.T) {
	for _, price := range []thread.Price{{Input: 1}, {Input: 1, Output: 1, CacheWrite: -1}, {Input: 1, Output: 1e300}} {
		assert.ErrorContains(t, thread.ModelInfo{Price: price}.Validate(), "price needs input and output")
	}
}
