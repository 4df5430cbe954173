package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model"
)

func TestCodexShorthandsApplyWhereNoTableSaysOtherwise(t *testing.T) {
	c, err := Load(Dirs{Config: testrig.Dir(t, map[string]string{"config.toml": `
model_context_window = 9000
model_auto_compact_token_limit = 5000
openai_base_url = "http://127.0.0.1:1/v1"
models.large.context_window = 50000
`})})
	require.NoError(t, err)
	assert.Empty(t, c.Warnings)
	assert.Equal(t, "http://127.0.0.1:1/v1", c.Providers["openai"].BaseURL)
	catalog := model.NewCatalog(c.Providers, c.Models, func(string) string { return "" })
	assert.Equal(t, 9000, catalog.Info("gpt-5").ContextWindow)
	assert.Equal(t, 50000, catalog.Info("large").ContextWindow)
	assert.Equal(t, 5000, catalog.Info("large").CompactAt())

	_, err = Load(Dirs{Config: testrig.Dir(t, map[string]string{"config.toml": "model_context_window = -1"})})
	assert.ErrorContains(t, err, "model_context_window")
}
