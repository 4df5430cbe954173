package model

import (
	"cmp"
	"fmt"
	"slices"

	"agent-sidecar/internal/thread"
)

// StoredKeys are those that the user has logged in with. Each is for one provider at one address.
type StoredKeys interface {
	HasKey(provider, address string) bool
	// Key may wait for the user to unlock their keyring.
	Key(provider, address string) (string, error)
	Secrets() []string
}

// WithStored returns a Catalog that falls back on stored keys, where no variable or table gives one.
func (c *Catalog) WithStored(keys StoredKeys) *Catalog {
	with := *c
	with.stored = keys
	return &with
}

// Address returns the scheme and host that a setup's key would go to, or "" if it has none yet.
func (c *Catalog) Address(setup thread.ModelSetup) string {
	if setup.BaseURL == "" {
		setup.BaseURL = c.providers[setup.Provider].BaseURL
	}
	base, err := parseBaseURL(setup.BaseURL)
	if err != nil {
		return ""
	}
	return base.Scheme + "://" + base.Host
}

// OwnKeySource names what gives a provider a key before any stored one, or returns "".
func (c *Catalog) OwnKeySource(provider string) string {
	switch p := c.providers[provider]; {
	case c.key(Provider{EnvKey: p.EnvKey}) != "":
		return "the variable " + p.EnvKey
	case c.key(p) != "":
		return "experimental_bearer_token in config.toml"
	}
	return ""
}

// NeedsAddress reports whether a provider is a preset that has no address of its own, and no table yet.
func (c *Catalog) NeedsAddress(provider string) bool {
	known := presetOf(provider)
	return known.id != "" && known.baseURL == "" && !slices.Contains(c.tables, provider)
}

// HasStoredKey reports whether a key is stored for the provider at its present address.
func (c *Catalog) HasStoredKey(provider string) bool {
	return c.stored != nil && c.stored.HasKey(provider, c.Address(thread.ModelSetup{Provider: provider}))
}

// findKey returns "" for a provider that needs none.
func (c *Catalog) findKey(provider string) (string, error) {
	p := c.providers[provider]
	switch key := c.key(p); {
	case key != "":
		return key, nil
	case c.HasStoredKey(provider):
		key, err := c.stored.Key(provider, c.Address(thread.ModelSetup{Provider: provider}))
		if err != nil {
			return "", fmt.Errorf("%w: %w. Unlock it, or run `agent-sidecar login %s` again", ErrNoModel, err, provider)
		}
		return key, nil
	case p.EnvKey != "":
		return "", fmt.Errorf("%w: the provider %s needs its key in the variable %s, which is empty. %s", ErrNoModel, provider, p.EnvKey,
			cmp.Or(p.EnvKeyInstructions, "Set it where the editor is started, or run `agent-sidecar login "+provider+"`."))
	}
	return "", nil
}
