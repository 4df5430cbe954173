package session

import (
	"context"
	"errors"
	"os"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/model"
)

// checkTimeout leaves a local server the time to load its model.
const checkTimeout = 2 * time.Minute

// DefaultModel returns what config.toml, or else a key that is set, gives a new thread.
func (h *Host) DefaultModel() (thread.ModelChoice, error) {
	cfg, err := config.Load(h.dirs)
	if err != nil {
		return thread.ModelChoice{}, refuse(err)
	}
	provider, name := model.NewCatalog(cfg.Providers, cfg.Models, os.Getenv).Choose(cfg.Provider, cfg.Model)
	return thread.ModelChoice{Provider: provider, Model: name, ReasoningEffort: cfg.ReasoningEffort}, nil
}

// CheckModel tries a provider, with key in place of its own if that is given. Without a
// model it returns the provider's models. With one, it asks that for a word.
func (h *Host) CheckModel(ctx context.Context, setup thread.ModelSetup, key string) ([]thread.ModelInfo, error) {
	cfg, err := config.Load(h.dirs)
	if err != nil {
		return nil, refuse(err)
	}
	catalog := model.NewCatalog(cfg.Providers, cfg.Models, os.Getenv).ForTrial(setup, key)
	client, err := catalog.Client(setup.Provider)
	if err != nil {
		return nil, refuse(err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if setup.Model != "" {
		hello := []*model.Entry{{Kind: model.User, Text: "Reply with the word OK."}}
		request := model.Request{Model: catalog.Info(setup.Model), Instructions: "This is a test of the connection.", History: hello}
		if _, err := client.Stream(ctx, request, nil); err != nil {
			return nil, refuse(err)
		}
		return nil, nil
	}
	models, err := catalog.Models(ctx, setup.Provider, nil)
	if err != nil && !errors.Is(err, model.ErrNoListing) {
		return nil, refuse(err)
	}
	return models, nil
}

// SaveModel makes a model that of new threads, in config.toml.
func (h *Host) SaveModel(setup thread.ModelSetup) error {
	if err := config.SaveModel(h.dirs, setup); err != nil {
		return refuse(err)
	}
	return nil
}
