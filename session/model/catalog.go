package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
)

// ErrNoModel means that the user has yet to set up a model or its key.
// The error that wraps it says how.
var ErrNoModel = errors.New("no model is set up")

// ErrUnknownProvider means that an id is neither a table's nor a preset's.
var ErrUnknownProvider = errors.New("there is no model provider")

const howToSetUp = "run `agent-sidecar login`, " + `set OPENAI_API_KEY or ANTHROPIC_API_KEY, or add these lines to config.toml:

model = "some-model"
model_provider = "mine"  # or a preset, such as "openrouter" or "ollama", which needs no table

[model_providers.mine]
base_url = "http://127.0.0.1:8080/v1"
wire_api = "chat"        # or "responses" or "anthropic"
env_key = "MY_API_KEY"   # if it needs a key`

// A Catalog is the providers and models that one configuration knows. It never
// changes. Only Models does I/O, and Client where a key is in the keyring.
type Catalog struct {
	providers map[string]Provider // the presets too
	tables    []string            // the ids in config.toml, sorted
	models    map[string]thread.ModelInfo
	getenv    func(string) string
	stored    StoredKeys // may be nil
}

// NewCatalog joins the tables of config.toml to the presets. Keys come from getenv.
func NewCatalog(providers map[string]Provider, models map[string]thread.ModelInfo, getenv func(string) string) *Catalog {
	c := &Catalog{providers: map[string]Provider{}, tables: slices.Sorted(maps.Keys(providers)), models: models, getenv: getenv}
	maps.Copy(c.providers, providers)
	for _, s := range presets {
		c.providers[s.id] = s.under(providers[s.id], getenv)
	}
	return c
}

// ForTrial returns a Catalog in which a provider counts as set up, fails without retries, and has key if that is given.
// A setup with an address of its own gets nothing of a known provider's, so that no stored key goes there.
func (c *Catalog) ForTrial(setup thread.ModelSetup, key string) *Catalog {
	p, known := c.providers[setup.Provider]
	if setup.BaseURL != "" {
		p = Provider{BaseURL: setup.BaseURL, WireAPI: setup.WireAPI}
	} else if !known {
		return c
	}
	if p.RequestMaxRetries, p.StreamMaxRetries = new(0), new(0); key != "" {
		p.EnvKey, p.BearerToken = "", key
	}
	return &Catalog{providers: map[string]Provider{setup.Provider: p}, tables: []string{setup.Provider}, models: c.models, getenv: c.getenv, stored: c.stored}
}

// Choose fills in a provider or model that is blank. What it cannot choose stays blank.
func (c *Catalog) Choose(provider, model string) (string, string) {
	if provider == "" {
		provider = c.providerFor(model)
	}
	return provider, cmp.Or(model, presetOf(provider).model)
}

// providerFor takes the only table. With none, it takes a vendor whose key is
// set, by preference the model's. It never guesses among tables, or past them.
func (c *Catalog) providerFor(model string) (id string) {
	if len(c.tables) == 1 {
		return c.tables[0]
	}
	for _, s := range presets {
		if s.automatic && len(c.tables) == 0 && (c.key(c.providers[s.id]) != "" || c.HasStoredKey(s.id)) && (id == "" || IsOfVendor(model, s.id)) {
			id = s.id
		}
	}
	return id
}

// Open returns what a turn needs in order to use a model.
func (c *Catalog) Open(provider, model string) (Client, thread.ModelInfo, error) {
	client, err := c.Client(provider)
	if err != nil {
		return nil, thread.ModelInfo{}, err
	}
	if model == "" {
		return nil, thread.ModelInfo{}, fmt.Errorf("%w: choose one of the models of %s, or add model = \"NAME\" to config.toml", ErrNoModel, provider)
	}
	return client, c.Info(model), nil
}

// Client returns a provider's client. All clients share their connections.
func (c *Catalog) Client(provider string) (Client, error) {
	if provider == "" && len(c.tables) > 0 {
		return nil, fmt.Errorf("%w: add model_provider = %q to config.toml, or another of %s", ErrNoModel, c.tables[0], strings.Join(c.IDs(), ", "))
	}
	if provider == "" {
		return nil, fmt.Errorf("%w: %s", ErrNoModel, howToSetUp)
	}
	if err := c.CheckProvider(provider); err != nil {
		return nil, err
	}
	p := c.providers[provider]
	if err := p.Validate(); err != nil {
		return nil, fmt.Errorf("model_providers.%s: %w", provider, err)
	}
	key, err := c.findKey(provider)
	if err != nil {
		return nil, err
	}
	known := presetOf(provider)
	if p.BaseURL == "" && known.envURL != "" {
		return nil, fmt.Errorf("%w: the provider %s needs its address in the variable %s, or as base_url", ErrNoModel, provider, known.envURL)
	}
	client, err := newClient(cmp.Or(p.Name, provider), p, known, key, c.getenv)
	if err != nil {
		return nil, fmt.Errorf("model_providers.%s: %w", provider, err)
	}
	return client, nil
}

// CheckProvider refuses an id that is neither a table's nor a preset's.
func (c *Catalog) CheckProvider(id string) error {
	if _, ok := c.providers[id]; !ok {
		return fmt.Errorf("%w %q; there are %s", ErrUnknownProvider, id, strings.Join(c.IDs(), ", "))
	}
	return nil
}

// IDs returns the providers: those in config.toml, and then the other presets.
func (c *Catalog) IDs() []string {
	ids := slices.Clone(c.tables)
	for _, s := range presets {
		if !slices.Contains(ids, s.id) {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// Describe returns a provider's name for people, and the variable that holds its key.
func (c *Catalog) Describe(id string) (name, envKey string) {
	return cmp.Or(c.providers[id].Name, id), c.providers[id].EnvKey
}

// Models asks a provider for its models, and adds those in use, even after an
// error. A preset is contacted only if it has a key, a table or a model in use.
func (c *Catalog) Models(ctx context.Context, provider string, inUse []string) ([]thread.ModelInfo, error) {
	var names []string
	client, err := c.Client(provider)
	switch {
	case err != nil:
	case len(inUse) > 0 || slices.Contains(c.tables, provider) || c.providers[provider].EnvKey != "":
		names, err = client.Models(ctx)
	default:
		err = fmt.Errorf("to use it, add model_provider = %q to config.toml", provider)
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return mentions(name, "embed", "whisper", "tts", "dall-e", "moderation", "transcribe", "realtime", "gpt-image", "gpt-audio", "sora")
	})
	var models []thread.ModelInfo
	for _, name := range distinct(append(names, inUse...)) {
		models = append(models, c.Info(name))
	}
	return models, err
}

// Info returns the facts about any model: those configured, over those built in.
func (c *Catalog) Info(name string) thread.ModelInfo {
	info := fillFrom(fillFrom(c.models[name], c.models[Every]), builtIn(name))
	info.Name = name
	return info
}

// KeyVariables names every variable that a provider takes a secret from.
func (c *Catalog) KeyVariables() []string {
	var names []string
	for _, s := range presets {
		names = append(names, s.envKey)
	}
	for _, p := range c.providers {
		names = slices.AppendSeq(append(names, p.EnvKey), maps.Values(p.EnvHTTPHeaders))
	}
	return distinct(names)
}

// Keys returns the secrets themselves, so that they can be kept out of what is stored.
func (c *Catalog) Keys() []string {
	var keys []string
	for _, p := range c.providers {
		keys = append(keys, p.secrets(c.key(p), c.getenv)...)
	}
	if c.stored != nil {
		keys = append(keys, slices.DeleteFunc(c.stored.Secrets(), func(secret string) bool { return len(secret) < minSecret })...)
	}
	return distinct(keys)
}

func (c *Catalog) key(p Provider) string {
	return cmp.Or(strings.TrimSpace(c.getenv(p.EnvKey)), strings.TrimSpace(p.BearerToken))
}

// distinct sorts values and removes repeats and blanks.
func distinct(values []string) []string {
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), func(v string) bool { return v == "" })
}
