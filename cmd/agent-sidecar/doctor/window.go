package doctor

import (
	"context"
	"fmt"

	"agent-sidecar/session/config"
	"agent-sidecar/session/model"
	"agent-sidecar/session/window"
)

// checkWindow shows the window that a turn would work with, and where it came from.
func checkWindow(ctx context.Context, dirs config.Dirs, cfg *config.Config, catalog *model.Catalog) Check {
	const check = "context window"
	provider, name := catalog.Choose(cfg.Provider, cfg.Model)
	client, err := catalog.Client(provider)
	if err != nil {
		return Check{check, Failed, err.Error(), "mend the model first"}
	}
	tracker := window.NewTracker(ctx, window.NewCache(dirs.State))
	tracker.Use(client, name, window.Declared(catalog, name))
	loaded := tracker.Refresh(ctx)
	w := tracker.Window()
	detail := w.String()
	switch {
	case !loaded && w.Enforced:
		detail += " when the model last ran"
	case !loaded:
		return Check{check, Warning, w.Server + " chooses it when it loads the model, and its default may be too small",
			fmt.Sprintf("run a turn, then doctor again. If it is under %d tokens, %s", window.Workable, w.Fix())}
	}
	if w.Tokens < window.Workable {
		return Check{check, Warning, detail + ", most of which the instructions and tools take", w.Fix()}
	}
	return Check{check, OK, detail, ""}
}
