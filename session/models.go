package session

import (
	"context"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
)

// listTimeout keeps one silent provider from holding up the choice among the others.
const listTimeout = 10 * time.Second

// Providers lists every provider, and asks those that the user has set up for their models.
func (h *Host) Providers(ctx context.Context) ([]thread.Provider, error) {
	setup, err := h.load()
	if err != nil {
		return nil, refuse(err)
	}
	catalog := setup.Catalog
	inUse := map[string][]string{} // models, by provider
	provider, name := catalog.Choose(setup.Config.Provider, setup.Config.Model)
	inUse[provider] = []string{name}
	for _, s := range h.Sessions() {
		settings := s.version().Settings
		inUse[settings.Provider] = append(inUse[settings.Provider], settings.Model)
	}

	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	ids := catalog.IDs()
	providers := make([]thread.Provider, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() {
			p := &providers[i]
			p.ID, p.HasStoredKey = id, catalog.HasStoredKey(id)
			p.Name, p.EnvKey = catalog.Describe(id)
			models, err := catalog.Models(ctx, id, inUse[id])
			if p.Models = models; err != nil {
				p.Error = err.Error()
			}
		})
	}
	asking.Wait()
	return providers, nil
}
