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
	i.Price = cmp.Or(i.Price, base.Price)
	if i.Efforts == nil {
		i.Efforts = base.Efforts
	}
	return i
}

// A family is the built-in facts about the models whose names begin alike.
type family struct {
	prefix         string
	window, output int
	efforts        string
	thinking       thread.Thinking
	quirks         quirks
}

const (
	anyEffort = "none minimal low medium high xhigh max"
	// gptWindow is where the price of a GPT model doubles, though the newer ones take more.
	gptWindow = 272_000
	// mistralRules are in Mistral's chat templates, so they hold on any server.
	mistralRules = strictRoles | shortCallIDs
)

var unknownFamily = family{"", 128_000, 0, anyEffort, thread.OnEffort, 0}

// The first of the families whose prefix begins a model's name applies.
var families = []family{
	{"gpt-6-sol", gptWindow, 0, "none low medium high xhigh max", thread.Adaptive, freeformTools},
	{"gpt-6-luna", gptWindow, 0, "none low medium high xhigh max", thread.Adaptive, freeformTools},
	{"gpt-6.1-terra", gptWindow, 0, "none low medium high xhigh max", thread.Adaptive, freeformTools},
	{"gpt-6", gptWindow, 0, "low medium high xhigh max", thread.Adaptive, freeformTools},
	{"gpt-5.6", gptWindow, 0, "none low medium high xhigh max", thread.Adaptive, freeformTools},
	{"gpt-5.1", gptWindow, 0, "none low medium high", thread.Adaptive, freeformTools},
	{"gpt-5.", gptWindow, 0, "none low medium high xhigh", thread.Adaptive, freeformTools},
	{"gpt-5", gptWindow, 0, "minimal low medium high", thread.Adaptive, freeformTools},
	{"gpt-4.1", 1_000_000, 0, "", thread.OnEffort, 0},
	{"gpt-4o", 128_000, 0, "", thread.OnEffort, 0},
	{"o3", 200_000, 0, "low medium high", thread.Adaptive, 0},
	{"o4", 200_000, 0, "low medium high", thread.Adaptive, 0},

	{"claude-haiku-4-5", 200_000, 64_000, "low medium high", thread.Budgeted, cacheOnRequest},
	{"claude-sonnet-4-6", 1_000_000, 128_000, "low medium high max", thread.Adaptive, cacheOnRequest},
	{"claude-sonnet-4", 200_000, 64_000, "low medium high", thread.Budgeted, cacheOnRequest},
	{"claude-opus-4-5", 200_000, 64_000, "low medium high", thread.Budgeted, cacheOnRequest},
	{"claude-opus-4-6", 1_000_000, 128_000, "low medium high max", thread.Adaptive, cacheOnRequest},
	{"claude-opus-4-7", 1_000_000, 128_000, "low medium high xhigh max", thread.Adaptive, cacheOnRequest},
	{"claude-opus-4-8", 1_000_000, 128_000, "low medium high xhigh max", thread.Adaptive, cacheOnRequest},
	{"claude-opus-4", 200_000, 32_000, "low medium high", thread.Budgeted, cacheOnRequest},
	{"claude-3", 200_000, 0, "low medium high", thread.Budgeted, cacheOnRequest},
	{"claude-", 1_000_000, 128_000, "low medium high xhigh max", thread.Adaptive, cacheOnRequest | boundThinking},

	{"gemini-", 1_000_000, 0, anyEffort, thread.OnEffort, 0},
	{"deepseek-flash", 1_000_000, 0, anyEffort, thread.OnEffort, 0},
	{"deepseek-v4", 1_000_000, 0, anyEffort, thread.OnEffort, 0},
	{"mistral-large-latest", 1_000_000, 0, "low medium high", thread.OnEffort, mistralRules},
	{"mistral-large-4", 1_000_000, 0, "low medium high", thread.OnEffort, mistralRules},
	{"mistral-medium-latest", 262_144, 0, "none high", thread.OnEffort, mistralRules},
	{"mistral-small-latest", 262_144, 0, "none high", thread.OnEffort, mistralRules},
	{"mistral", 128_000, 0, anyEffort, thread.OnEffort, mistralRules},
	{"devstral", 128_000, 0, anyEffort, thread.OnEffort, mistralRules},
}

// familyOf takes a name as a gateway writes it too, such as anthropic/claude-sonnet-4.6.
func familyOf(name string) family {
	name = strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	if strings.HasPrefix(name, "claude-") {
		name = strings.ReplaceAll(name, ".", "-")
	}
	for _, f := range families {
		// A model such as gpt-5-chat-latest has neither the window nor the reasoning of its family.
		if strings.HasPrefix(name, f.prefix) && !strings.Contains(name, "-chat") {
			return f
		}
	}
	return unknownFamily
}

func builtIn(name string) thread.ModelInfo {
	f := familyOf(name)
	return thread.ModelInfo{ContextWindow: f.window, MaxOutputTokens: f.output, Efforts: strings.Fields(f.efforts), Thinking: f.thinking}
}
