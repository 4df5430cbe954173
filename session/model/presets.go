package model

import (
	"cmp"
	"strings"
)

// A preset is a provider that needs no table, with all that is particular to it.
type preset struct {
	id, name, wireAPI string
	baseURL           string
	envURL, envPath   string // the variable overrides the address, and may lack this ending
	envKey, model     string
	// automatic means that its key alone chooses it. People keep the keys of
	// other providers for programs of their own.
	automatic  bool
	listPrefix string // comes before each name in its list of models
	quirks     quirks
	prices     priceList
}

// presets are in order of preference.
var presets = []preset{
	{
		id: "openai", name: "OpenAI", wireAPI: Responses, baseURL: "https://api.openai.com/v1", envURL: "OPENAI_BASE_URL",
		envKey: "OPENAI_API_KEY", model: "gpt-6.2-sol", automatic: true, prices: openAIPrices,
	},
	{
		id: "anthropic", name: "Anthropic", wireAPI: Anthropic, baseURL: "https://api.anthropic.com/v1", envURL: "ANTHROPIC_BASE_URL",
		envKey: "ANTHROPIC_API_KEY", model: "claude-sonnet-5-6", automatic: true, prices: anthropicPrices,
	},
	{
		id: "openrouter", name: "OpenRouter", wireAPI: Chat, baseURL: "https://openrouter.ai/api/v1",
		envKey: "OPENROUTER_API_KEY", quirks: takesCacheKey,
	},
	{
		id: "gemini", name: "Gemini", wireAPI: Chat, baseURL: "https://generativelanguage.googleapis.com/v1beta/openai",
		envKey: "GEMINI_API_KEY", model: "gemini-3.8-flash", listPrefix: "models/", quirks: signedCalls, prices: geminiPrices,
	},
	{
		id: "deepseek", name: "DeepSeek", wireAPI: Chat, baseURL: "https://api.deepseek.com",
		envKey: "DEEPSEEK_API_KEY", model: "deepseek-flash", quirks: reasoningContent,
	},
	{
		id: "mistral", name: "Mistral", wireAPI: Chat, baseURL: "https://api.mistral.ai/v1",
		envKey: "MISTRAL_API_KEY", model: "mistral-medium-latest", prices: mistralPrices,
		quirks: strictRoles | shortCallIDs | noStreamOptions | takesCacheKey,
	},
	{
		id: "groq", name: "Groq", wireAPI: Chat, baseURL: "https://api.groq.com/openai/v1",
		envKey: "GROQ_API_KEY", model: "openai/gpt-oss-120b", quirks: noMaxTokens | noStreamOptions,
	},
	{
		id: "azure", name: "Azure OpenAI", wireAPI: Responses, envURL: "AZURE_OPENAI_ENDPOINT", envPath: "/openai/v1",
		envKey: "AZURE_OPENAI_API_KEY",
	},
	{id: "ollama", name: "Ollama", wireAPI: Chat, baseURL: "http://localhost:11434/v1"},
	{id: "lmstudio", name: "LM Studio", wireAPI: Chat, baseURL: "http://localhost:1234/v1"},
}

// presetOf returns the zero preset for a provider that has only a table.
func presetOf(id string) preset {
	for _, s := range presets {
		if s.id == id {
			return s
		}
	}
	return preset{}
}

// IsOfVendor reports whether a model is of the same family as a preset's default.
func IsOfVendor(model, provider string) bool {
	family, _, _ := strings.Cut(presetOf(provider).model, "-")
	return family != "" && strings.HasPrefix(model, family)
}

// servesAt reports whether an address is on the preset's own host.
func (s preset) servesAt(address string) bool {
	own, ownErr := parseBaseURL(s.baseURL)
	other, otherErr := parseBaseURL(address)
	return ownErr == nil && otherErr == nil && own.Host == other.Host
}

// under fills the gaps in a table from the preset.
func (s preset) under(p Provider, getenv func(string) string) Provider {
	// A table that leads elsewhere may only share the preset's name, so it has to ask for the key.
	ownServer := p.BaseURL == "" || s.servesAt(p.BaseURL) || s.baseURL == "" && getenv(s.envKey) != ""
	if p.BearerToken == "" && (s.automatic || ownServer) {
		p.EnvKey = cmp.Or(p.EnvKey, s.envKey)
	}
	address := strings.TrimRight(strings.TrimSpace(getenv(s.envURL)), "/")
	if address != "" {
		address = strings.TrimSuffix(address, s.envPath) + s.envPath
	}
	p.Name = cmp.Or(p.Name, s.name)
	p.BaseURL = cmp.Or(p.BaseURL, address, s.baseURL)
	p.WireAPI = cmp.Or(p.WireAPI, s.wireAPI)
	return p
}
