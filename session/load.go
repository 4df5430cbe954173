package session

import (
	"agent-sidecar/envs/discover"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/trust"
)

// load reads the user's files afresh, so that an edit reaches the next turn.
// It does I/O, and so comes before a Session's lock is taken.
func (h *Host) load() (*settings.Setup, error) {
	cfg, catalog, err := h.Models()
	if err != nil {
		return nil, err
	}
	rules, err := settings.LoadExecPolicy(h.dirs)
	if err != nil {
		return nil, err
	}
	trusted, err := trust.Load(h.dirs.State)
	if err != nil {
		return nil, err
	}
	manager, err := h.pool.Load(catalog.KeyVariables())
	if err != nil {
		return nil, err
	}
	projects, err := discover.LoadProjects(h.dirs.Config)
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings {
		if h.warned.first(warning) {
			h.events.Publish(thread.Warning{Message: warning})
		}
	}
	return &settings.Setup{Config: cfg, Catalog: catalog, Manager: manager, Projects: projects, Policy: rules, Trust: trusted}, nil
}
