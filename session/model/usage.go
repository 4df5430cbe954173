package model

import "agent-sidecar/internal/thread"

// inputDetails says which of a request's tokens met the cache, in both of OpenAI's formats.
type inputDetails struct {
	Cached     int `json:"cached_tokens"`
	CacheWrite int `json:"cache_write_tokens"`
}

// A charge is what a gateway adds to the usage that it reports.
type charge struct {
	Cost    any  `json:"cost"`    // dollars, where it is a number
	OwnKey  bool `json:"is_byok"` // the upstream bills the user too
	Details struct {
		Upstream float64 `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

func (c charge) dollars() float64 {
	dollars, _ := c.Cost.(float64)
	if c.OwnKey {
		dollars += c.Details.Upstream
	}
	return max(dollars, 0)
}

type responsesUsage struct {
	Input  int          `json:"input_tokens"`
	Output int          `json:"output_tokens"`
	Cache  inputDetails `json:"input_tokens_details"`
	charge
}

func (u responsesUsage) neutral() thread.Usage {
	return thread.Usage{Input: u.Input, CachedInput: u.Cache.Cached, CacheWrite: u.Cache.CacheWrite, Output: u.Output, CostUSD: u.dollars()}
}

type chatUsage struct {
	Input  int          `json:"prompt_tokens"`
	Output int          `json:"completion_tokens"`
	Total  int          `json:"total_tokens"` // Gemini counts thinking only here
	Cache  inputDetails `json:"prompt_tokens_details"`
	charge
}

func (u chatUsage) neutral() thread.Usage {
	return thread.Usage{
		Input: u.Input, CachedInput: u.Cache.Cached, CacheWrite: u.Cache.CacheWrite,
		Output: max(u.Output, u.Total-u.Input), CostUSD: u.dollars(),
	}
}
