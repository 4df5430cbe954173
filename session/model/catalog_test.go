package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func TestChoosingAModel(t *testing.T) {
	openAI, anthropic := []string{"OPENAI_API_KEY", "k"}, []string{"ANTHROPIC_API_KEY", "k"}
	both := []string{"OPENAI_API_KEY", "k", "ANTHROPIC_API_KEY", "k"}
	mine := map[string]model.Provider{"mine": {BaseURL: "http://127.0.0.1:1"}}
	for _, tc := range []struct {
		tables               map[string]model.Provider
		env                  []string
		provider, name, want string
	}{
		{nil, nil, "", "", " "},
		{nil, []string{"OPENAI_API_KEY", " "}, "", "", " "},
		{nil, anthropic, "", "", "anthropic claude-sonnet-5-6"},
		{nil, both, "", "", "openai gpt-6.2-sol"},
		{nil, both, "", "claude-x", "anthropic claude-x"},
		{nil, both, "ollama", "", "ollama "},
		{nil, []string{"GEMINI_API_KEY", "k"}, "", "", " "},
		{nil, nil, "deepseek", "", "deepseek deepseek-flash"},
		{mine, nil, "", "", "mine "},
		{mine, openAI, "", "", "mine "},
		{mine, openAI, "", "gpt-5", "mine gpt-5"},
		{map[string]model.Provider{"a": {}, "b": {}}, openAI, "", "llama", " llama"},
	} {
		provider, name := model.NewCatalog(tc.tables, nil, environment(tc.env...)).Choose(tc.provider, tc.name)
		assert.Equal(t, tc.want, provider+" "+name, "%+v", tc)
	}
}

func TestAVendorsKeyIsAllThatIsNeeded(t *testing.T) {
	for prefix, header := range map[string]string{"OPENAI": "Authorization", "ANTHROPIC": "X-Api-Key"} {
		server := serve(t, scripted.Say("hi"))
		address := server.URL
		if prefix == "ANTHROPIC" {
			address = address[:len(address)-len("v1")]
		}
		catalog := model.NewCatalog(nil, nil, environment(prefix+"_API_KEY", "made-up", prefix+"_BASE_URL", address))
		c := begin(t, server.Provider(""))
		var err error
		c.client, c.Model, err = catalog.Open(catalog.Choose("", ""))
		require.NoError(t, err)
		c.step()
		assert.Contains(t, server.Requests()[0].Header.Get(header), "made-up")
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	_, _, err := model.NewCatalog(nil, nil, environment()).Open("", "")
	assert.ErrorIs(t, err, model.ErrNoModel)
	assert.ErrorContains(t, err, "[model_providers.mine]")

	catalog := model.NewCatalog(map[string]model.Provider{
		"hinted": {BaseURL: "http://127.0.0.1:1", EnvKey: "UNSET", EnvKeyInstructions: "Ask the desk."},
		"split":  {BaseURL: "http://127.0.0.1:1", EnvKey: "SPLIT"},
		"pasted": {BaseURL: "http://127.0.0.1:1", EnvKey: "sk-secret"},
		"bare":   {},
	}, nil, environment("SPLIT", "secret\nsecret"))
	for _, tc := range []struct {
		provider, want string
		noModel        bool
	}{
		{"", `add model_provider = "bare"`, true},
		{"openai", "variable OPENAI_API_KEY, which is empty", true},
		{"groq", "variable GROQ_API_KEY, which is empty", true},
		{"hinted", "Ask the desk.", true},
		{"ollama", `add model = "NAME"`, true},
		{"typo", "there are bare, hinted, pasted, split, openai,", false},
		{"split", "has a line break", false},
		{"pasted", "env_key must be the name of the variable", false},
		{"bare", "model_providers.bare: base_url must be", false},
	} {
		_, _, err := catalog.Open(tc.provider, "")
		require.ErrorContains(t, err, tc.want)
		assert.NotContains(t, err.Error(), "secret")
		if tc.noModel {
			assert.ErrorIs(t, err, model.ErrNoModel)
		} else {
			assert.NotErrorIs(t, err, model.ErrNoModel)
		}
	}
}

func TestFactsCanBeOverridden(t *testing.T) {
	catalog := model.NewCatalog(nil, map[string]thread.ModelInfo{"gpt-5.5": {ContextWindow: 1000}, "plain": {Efforts: []string{}}}, environment())
	assert.Equal(t, 850, catalog.Info("gpt-5.5").CompactAt())
	assert.NoError(t, catalog.Info("gpt-5.5").CheckEffort("xhigh"))
	assert.ErrorContains(t, catalog.Info("gpt-5.5").CheckEffort("max"), "it has none, low,")
	assert.ErrorContains(t, catalog.Info("plain").CheckEffort("low"), "takes no reasoning effort")
	assert.Equal(t, 1_000_000, catalog.Info("anthropic/claude-opus-5-6").ContextWindow)
	assert.Equal(t, thread.Budgeted, catalog.Info("anthropic/claude-haiku-4.5").Thinking)
	assert.NoError(t, catalog.Info("gpt-5.6-sol").CheckEffort("max"))
	assert.Equal(t, 128_000, catalog.Info("unheard-of").ContextWindow)
}

func TestEveryKeyIsKnown(t *testing.T) {
	catalog := model.NewCatalog(map[string]model.Provider{
		"a":      {EnvKey: "A", EnvHTTPHeaders: map[string]string{"X-Org": "B"}},
		"openai": {BearerToken: "a-token-in-the-file"},
	}, nil, environment("A", "a-key-in-a-variable", "B", "short", "OPENAI_API_KEY", "a-key-that-is-not-in-use"))
	assert.Subset(t, catalog.KeyVariables(), []string{"A", "ANTHROPIC_API_KEY", "B", "GROQ_API_KEY", "OPENAI_API_KEY"})
	assert.Equal(t, []string{"a-key-in-a-variable", "a-token-in-the-file"}, catalog.Keys())
}

func TestModelsAreListedFromTheProvider(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		catalog := model.NewCatalog(map[string]model.Provider{"mine": serve(t).Provider(wireAPI)}, nil, environment())
		models, err := catalog.Models(t.Context(), "mine", []string{"in-use", "scripted", ""})
		require.NoError(t, err)
		assert.Equal(t, []thread.ModelInfo{catalog.Info("in-use"), catalog.Info("scripted"), catalog.Info("scripted-mini")}, models)
	})
}
