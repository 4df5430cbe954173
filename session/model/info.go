package model

import (
	"cmp"
	"strings"

	"agent-sidecar/internal/thread"
)

// Every names the [models] table that applies to all models.
const Every = "*"

// fillFrom fills the gaps in i from base.
func fillFrom(i, base thread.ModelInfo) thread.ModelInfo {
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
	thinking       thread.Thinking
}{
	{"gpt-6", 272_000, 0, "low medium high xhigh max", thread.Adaptive},
	{"gpt-5.1", 272_000, 0, "none low medium high", thread.Adaptive},
	{"gpt-5.", 272_000, 0, "none low medium high xhigh", thread.Adaptive},
	{"gpt-5", 272_000, 0, "minimal low medium high", thread.Adaptive},
	{"gpt-4.1", 1_000_000, 0, "", thread.OnEffort},
	{"gpt-4o", 128_000, 0, "", thread.OnEffort},
	{"o3", 200_000, 0, "low medium high", thread.Adaptive},
	{"o4", 200_000, 0, "low medium high", thread.Adaptive},
	{"claude-haiku-4-5", 200_000, 64_000, "low medium high", thread.Budgeted},
	{"claude-sonnet-4-5", 200_000, 64_000, "low medium high", thread.Budgeted},
	{"claude-opus-4-5", 200_000, 64_000, "low medium high", thread.Budgeted},
	{"claude-sonnet-4-6", 200_000, 64_000, "low medium high max", thread.Adaptive},
	{"claude-opus-4-6", 200_000, 64_000, "low medium high max", thread.Adaptive},
	{"claude-", 200_000, 64_000, "low medium high xhigh max", thread.Adaptive},
}

// builtIn returns the facts for a name, which a gateway may have prefixed with "vendor/".
func builtIn(name string) thread.ModelInfo {
	name = strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	for _, f := range families {
		// A model such as gpt-5-chat-latest has neither the window nor the reasoning of its family.
		if strings.HasPrefix(name, f.prefix) && !strings.Contains(name, "-chat") {
			return thread.ModelInfo{ContextWindow: f.window, MaxOutputTokens: f.output, Efforts: strings.Fields(f.efforts), Thinking: f.thinking}
		}
	}
	return thread.ModelInfo{ContextWindow: 128_000, Efforts: strings.Fields("none minimal low medium high xhigh max"), Thinking: thread.OnEffort}
}
