package session

import (
	"cmp"
	"os"
	"strings"
	"sync"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/model"
)

// A setup is one reading of the user's files. It never changes.
type setup struct {
	config     *config.Config
	catalog    *model.Catalog
	manager    *envs.Manager
	execPolicy execPolicy
}

// load reads the user's files afresh, so that an edit reaches the next turn.
// It does I/O, and so comes before a Session's lock is taken.
func (h *Host) load() (*setup, error) {
	cfg, err := config.Load(h.dirs)
	if err != nil {
		return nil, err
	}
	rules, err := loadExecPolicy(h.dirs)
	if err != nil {
		return nil, err
	}
	catalog := model.NewCatalog(cfg.Providers, cfg.Models, os.Getenv)
	manager, err := h.discover(catalog.KeyVariables())
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings {
		if h.warned.first(warning) {
			h.editor.Notify(thread.Warning{Message: warning})
		}
	}
	return &setup{config: cfg, catalog: catalog, manager: manager, execPolicy: rules}, nil
}

// timeZone is this machine's, by its IANA name where that can be told.
var timeZone = sync.OnceValue(func() string {
	link, _ := os.Readlink("/etc/localtime")
	_, name, _ := strings.Cut(link, "zoneinfo/")
	abbreviation, _ := time.Now().Zone()
	return cmp.Or(strings.TrimPrefix(os.Getenv("TZ"), ":"), name, abbreviation)
})
