package model

// A Provider is a [model_providers.NAME] table: where and how to reach models.
type Provider struct {
	Name    string `toml:"name"`
	BaseURL string `toml:"base_url"`
	WireAPI string `toml:"wire_api"` // responses, chat or anthropic
	EnvKey  string `toml:"env_key"`  // the variable that holds the key
}
