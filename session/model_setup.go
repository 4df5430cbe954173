package session

import (
	"context"
	"errors"
	"strings"
	"time"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/credential"
	"agent-sidecar/session/model"
)

// checkTimeout leaves a local server the time to load its model.
const checkTimeout = 2 * time.Minute

// Credentials returns the user's stored keys and tokens.
func (h *Host) Credentials() *credential.Store { return h.credentials }

// Models reads config.toml and the stored keys afresh.
func (h *Host) Models() (*config.Config, *model.Catalog, error) {
	cfg, err := config.Load(h.dirs)
	if err != nil {
		return nil, nil, err
	}
	return cfg, cfg.Catalog(h.credentials), nil
}

// DefaultModel returns what config.toml, or else a key that is set, gives a new thread.
func (h *Host) DefaultModel() (thread.ModelChoice, error) {
	cfg, catalog, err := h.Models()
	if err != nil {
		return thread.ModelChoice{}, refuse(err)
	}
	provider, name := catalog.Choose(cfg.Provider, cfg.Model)
	return thread.ModelChoice{Provider: provider, Model: name, ReasoningEffort: cfg.ReasoningEffort}, nil
}

// CheckModel tries a provider, with key in place of its own if that is given. Without a
// model it returns the provider's models. With one, it asks that for a word.
func (h *Host) CheckModel(ctx context.Context, setup thread.ModelSetup, key string) ([]thread.ModelInfo, error) {
	_, catalog, err := h.Models()
	if err != nil {
		return nil, refuse(err)
	}
	catalog = catalog.ForTrial(setup, key)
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

// SaveModel makes a model that of new threads, in config.toml. It stores a key that is given, and returns where.
// With a key and no model, it leaves config.toml alone.
func (h *Host) SaveModel(setup thread.ModelSetup, key string) (place credential.Place, _ error) {
	cfg, catalog, err := h.Models()
	if key = strings.TrimSpace(key); err == nil && key != "" { // first, so that a failure leaves the old provider in use
		id := credential.ID{Kind: credential.Provider, Name: setup.Provider, Address: catalog.Address(setup)}
		if id.Address == "" {
			return "", thread.Errorf(thread.BadRequest, "the provider %q has no address to store a key for", setup.Provider)
		}
		place, err = h.credentials.Put(id, credential.Credential{Token: key}, cfg.CredentialStore)
	}
	if isOnlyKey := key != "" && setup.Model == "" && setup.BaseURL == ""; err == nil && !isOnlyKey {
		err = config.SaveModel(h.dirs, setup)
	}
	if err != nil {
		return "", refuse(err)
	}
	return place, nil
}

// ForgetKeys removes a provider's stored key or, for "", those of all.
func (h *Host) ForgetKeys(provider string) error {
	if _, err := h.credentials.Forget(credential.Provider, provider); err != nil {
		return refuse(err)
	}
	return nil
}
