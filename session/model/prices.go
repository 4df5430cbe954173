package model

import (
	"strings"

	"agent-sidecar/internal/lazy"
	"agent-sidecar/internal/thread"
)

// A priceList holds one provider's list prices, by the model's exact name:
// a name that merely begins alike, such as gpt-5.5-pro, may cost six times as much.
type priceList []listPrice

// A listPrice is in dollars for a million tokens.
type listPrice struct {
	names                             string
	input, cached, cacheWrite, output float64
	long                              surcharge
}

// A surcharge multiplies the prices of a request whose input is above a number of tokens.
type surcharge struct {
	above         int
	input, output float64
}

var (
	flat    = surcharge{}
	longGPT = surcharge{272_000, 2, 1.5}
)

var openAIPrices = priceList{
	{"gpt-6.2-astra gpt-6.3-astra", 8, 0.4, 10, 40, longGPT},
	{"gpt-6.1-sol gpt-6.2-sol", 2, 0.1, 2.5, 10, longGPT},
	{"gpt-6.1-terra", 1, 0.05, 1.25, 5, longGPT},
	{"gpt-6-astra", 10, 1, 12.5, 50, longGPT},
	{"gpt-6-sol", 2, 0.2, 2.5, 10, longGPT},
	{"gpt-6-luna", 0.1, 0.01, 0.125, 0.5, longGPT},
	{"gpt-5.5", 5, 0.5, 0, 30, longGPT},
	{"gpt-5.4", 2.5, 0.25, 0, 15, longGPT},
	{"gpt-5.4-mini", 0.75, 0.075, 0, 4.5, flat},
	{"gpt-5.4-nano", 0.2, 0.02, 0, 1.25, flat},
	{"gpt-5.3-codex", 1.75, 0.175, 0, 14, flat},
}

var anthropicPrices = priceList{
	{"claude-fable-5-2", 8, 0.2, 10, 40, flat},
	{"claude-fable-5-1", 10, 0.25, 12.5, 50, flat},
	{"claude-fable-5", 10, 1, 12.5, 50, flat},
	{"claude-opus-5-5 claude-opus-5-6", 4, 0.2, 5, 20, flat},
	{"claude-opus-5 claude-opus-4-8 claude-opus-4-7 claude-opus-4-6 claude-opus-4-5", 5, 0.5, 6.25, 25, flat},
	{"claude-sonnet-5-5 claude-sonnet-5-6", 2, 0.1, 2.5, 10, flat},
	{"claude-sonnet-5", 2, 0.2, 2.5, 10, flat},
	{"claude-sonnet-4-6", 3, 0.3, 3.75, 15, flat},
	{"claude-haiku-5-5", 0.1, 0.01, 0.125, 0.5, surcharge{100_000, 5, 5}},
	{"claude-haiku-4-5", 1, 0.1, 1.25, 5, flat},
}

var geminiPrices = priceList{
	{"gemini-4-carbon", 4, 0.2, 0, 20, flat},
	{"gemini-4-neon", 3, 0.15, 0, 15, flat},
	{"gemini-4-hydrogen", 1.5, 0.075, 0, 7.5, flat},
	{"gemini-3.8-flash", 1.5, 0.15, 0, 7.5, flat},
	{"gemini-3.5-flash", 1.5, 0.15, 0, 9, flat},
	{"gemini-3.5-flash-lite", 0.3, 0.03, 0, 2.5, flat},
	{"gemini-3.1-pro-preview", 2, 0.2, 0, 12, surcharge{200_000, 2, 1.5}},
}

var mistralPrices = priceList{
	{"mistral-large-latest mistral-large-4", 0.7, 0.07, 0, 2.1, flat},
	{"mistral-medium-latest mistral-medium-3-5", 1.5, 0.15, 0, 7.5, flat},
	{"mistral-small-latest mistral-small-2603", 0.15, 0.015, 0, 0.6, flat},
}

// cost returns the dollars for one request, or 0 if the price is unknown.
// The user's own price comes first, then what the server says that it charged.
func (l priceList) cost(info thread.ModelInfo, used thread.Usage) float64 {
	if info.Price != (thread.Price{}) {
		return info.Price.Of(used)
	}
	if used.CostUSD > 0 {
		return used.CostUSD
	}
	name := withoutDate(info.Name)
	for _, p := range l {
		if !strings.Contains(" "+p.names+" ", " "+name+" ") {
			continue
		}
		in, out := 1.0, 1.0
		if p.long != flat && used.Input > p.long.above {
			in, out = p.long.input, p.long.output
		}
		return thread.Price{Input: p.input * in, CachedInput: p.cached * in, CacheWrite: p.cacheWrite * in, Output: p.output * out}.Of(used)
	}
	return 0
}

// withoutDate turns a snapshot's name, such as gpt-5.5-2026-04-23, into its model's.
func withoutDate(name string) string { return snapshotDate().ReplaceAllString(name, "") }

var snapshotDate = lazy.Regexp(`-20\d\d-?\d\d-?\d\d$`)
