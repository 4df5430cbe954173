package session

import (
	"cmp"
	"context"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/tool"
)

// effective returns a selection's config with the thread's values where it has none.
func (c configuration) effective(selection envs.Selection) envs.EnvironmentConfig {
	config := selection.Config
	config.SandboxMode = cmp.Or(config.SandboxMode, c.settings.SandboxMode)
	if c.planning() {
		config.SandboxMode = sandbox.ReadOnly
	}
	if len(config.WorkspaceRoots) == 0 {
		config.WorkspaceRoots = selection.WorkspaceRoots
	}
	config.DenyRead = slices.Concat(c.config.DenyRead, config.DenyRead)
	config.Network = cmp.Or(config.Network, &c.settings.Network)
	config.LoginShell = cmp.Or(config.LoginShell, &c.config.LoginShell)

	variables := *cmp.Or(config.EnvPolicy, &c.config.EnvPolicy)
	variables.Inherit = cmp.Or(variables.Inherit, "all")
	variables.Exclude = slices.Concat(variables.Exclude, c.catalog.KeyVariables())
	config.EnvPolicy = &variables
	return config
}

// readyPlaces materialises the selections that can be used at once, for work outside a turn.
func (c configuration) readyPlaces(ctx context.Context) []*tool.Place {
	var places []*tool.Place
	for _, selection := range c.settings.Environments {
		env, _ := c.manager.Environment(selection.EnvironmentID)
		if info, ok := readyNow(ctx, selection, env); ok {
			places = append(places, c.materialise(selection, env, info))
		}
	}
	return places
}

// readyNow describes the machine, if it is connected and the selection has its rules.
func readyNow(ctx context.Context, selection envs.Selection, env envs.Environment) (machine.Info, bool) {
	if !hasRules(selection) || env.Status().State != envs.Ready {
		return machine.Info{}, false
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel() // or Info would wait, should the link drop this instant
	info, err := env.Info(ctx)
	return info, err == nil
}

func hasRules(selection envs.Selection) bool {
	return selection.Config.State != envs.ConfigPending && selection.Config.State != envs.ConfigFailed
}

// materialise works out what a selection means on its machine, with that machine's roots.
func (c configuration) materialise(selection envs.Selection, env envs.Environment, info machine.Info) *tool.Place {
	place := &tool.Place{
		ID: env.ID(), Info: info, Cwd: cmp.Or(selection.Cwd, info.Cwd),
		Config: c.effective(selection), Files: c.files(env),
	}
	options := sandbox.Options{
		Mode: place.Config.SandboxMode, Cwd: place.Cwd, Roots: place.Config.WorkspaceRoots,
		DenyRead: place.Config.DenyRead, Network: *place.Config.Network, Backend: place.Config.SandboxBackend,
	}
	if place.ID == envs.LocalID {
		options.Writable = c.config.WorkspaceWrite.WritableRoots
	}
	place.Profile = sandbox.New(options, info)
	return place
}

func (c configuration) planning() bool { return c.settings.Mode == thread.PlanMode }

// cwdOn returns the turn's cwd on a machine, or the local one if it has none there.
func (t *turnContext) cwdOn(id string) machine.Path {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place := t.places[id]; place != nil {
		return place.Cwd
	}
	return t.workspace
}
