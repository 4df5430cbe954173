package config

import (
	"errors"
	"fmt"
	"os"

	"github.com/pelletier/go-toml/v2"

	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tomlfile"
	"agent-sidecar/session/model"
)

// SaveModel writes a provider and a model into config.toml, and keeps the rest of its text.
// A setup with a BaseURL adds the provider's table.
func SaveModel(dirs Dirs, setup thread.ModelSetup) error {
	if setup.Provider == "" || setup.Model == "" {
		return errors.New("name a provider and a model")
	}
	path := dirs.File()
	return tomlfile.Edit(path, func(text []byte) ([]byte, error) {
		var old Config
		if _, err := tomlfile.Parse(path, text, &old); err != nil {
			return nil, err
		}
		catalog := model.NewCatalog(old.Providers, old.Models, os.Getenv)
		text, err := withProvider(text, catalog, setup)
		if err != nil {
			return nil, err
		}
		values := [][2]string{{"model_provider", setup.Provider}, {"model", setup.Model}}
		if catalog.Info(setup.Model).CheckEffort(old.ReasoningEffort) != nil {
			values = append(values, [2]string{"model_reasoning_effort", ""}) // or no thread would start
		}
		for _, value := range values {
			if text, err = withTopKey(path, text, value[0], value[1]); err != nil {
				return nil, err
			}
		}
		if _, err := tomlfile.Parse(path, text, new(Config)); err != nil {
			return nil, fmt.Errorf("%s is written in a way that cannot be added to; edit it by hand: %w", path, err)
		}
		return text, nil
	})
}

func withProvider(text []byte, catalog *model.Catalog, setup thread.ModelSetup) ([]byte, error) {
	unknown := catalog.CheckProvider(setup.Provider)
	if setup.BaseURL == "" {
		return text, unknown
	} else if unknown == nil && !catalog.NeedsAddress(setup.Provider) {
		return nil, fmt.Errorf("there is a provider %q already; choose another name", setup.Provider)
	}
	if err := (model.Provider{BaseURL: setup.BaseURL, WireAPI: setup.WireAPI, EnvKey: setup.EnvKey}).Validate(); err != nil {
		return nil, err
	}
	type table struct {
		BaseURL string `toml:"base_url"`
		WireAPI string `toml:"wire_api,omitempty"`
		EnvKey  string `toml:"env_key,omitempty"`
	}
	lines, err := toml.Marshal(map[string]table{setup.Provider: {setup.BaseURL, setup.WireAPI, setup.EnvKey}})
	if err != nil {
		return nil, err
	}
	return tomlfile.Append(text, append([]byte("[model_providers."), lines[len("["):]...)), nil
}

// withTopKey sets a key that stands before all tables or, for "", removes it.
func withTopKey(path string, text []byte, name, value string) (_ []byte, err error) {
	var line []byte
	if value != "" {
		if line, err = toml.Marshal(map[string]string{name: value}); err != nil {
			return nil, err
		}
	}
	file, err := tomlfile.Parse(path, text, new(Config))
	if err != nil {
		return nil, err
	}
	if key := file.At(name); key.Present() && key.Text() == value {
		return text, nil
	} else if key.Present() {
		return key.Replace(text, line), nil
	}
	return tomlfile.Prepend(text, line), nil
}
