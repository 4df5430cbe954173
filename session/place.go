package session

import (
	"cmp"
	"context"
	"os"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/guidance"
	"agent-sidecar/session/tool"
)

// effective returns a selection's config with the thread's values where it has none.
func (c configuration) effective(selection thread.Selection) thread.EnvironmentConfig {
	config := selection.Config
	config.SandboxMode = cmp.Or(config.SandboxMode, c.settings.SandboxMode)
	config.Network = cmp.Or(config.Network, &c.settings.Network)
	if c.restricted(selection) {
		// Full access still lifts what the owner has left open.
		config.Network = cmp.Or(selection.Config.Network, &sandbox.Network{Enabled: true})
		if len(config.WorkspaceRoots) > 0 {
			config.SandboxMode = sandbox.WorkspaceWrite
		}
	}
	if c.planning() {
		config.SandboxMode = sandbox.ReadOnly
	}
	if len(config.WorkspaceRoots) == 0 {
		config.WorkspaceRoots = selection.WorkspaceRoots
	}
	config.DenyRead = slices.Concat(c.config.DenyRead, config.DenyRead)
	config.AllowRead = slices.Concat(c.config.AllowRead, config.AllowRead)
	config.LoginShell = cmp.Or(config.LoginShell, &c.config.LoginShell)

	variables := *cmp.Or(config.EnvPolicy, &c.config.EnvPolicy)
	variables.Inherit = cmp.Or(variables.Inherit, "all")
	variables.Exclude = slices.Concat(variables.Exclude, c.catalog.KeyVariables())
	config.EnvPolicy = &variables
	return config
}

// restricted reports whether the thread asks for no sandbox on a machine whose
// owner has set limits that only a sandbox can keep.
func (c configuration) restricted(selection thread.Selection) bool {
	own := selection.Config
	return c.settings.SandboxMode == sandbox.FullAccess && !c.planning() && own.SandboxMode == "" &&
		(len(own.DenyRead) > 0 || len(own.WorkspaceRoots) > 0 || own.Network != nil && !own.Network.Enabled)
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
func readyNow(ctx context.Context, selection thread.Selection, env envs.Environment) (machine.Info, bool) {
	if !hasRules(selection) || env.Status().State != thread.Ready {
		return machine.Info{}, false
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel() // or Info would wait, should the link drop this instant
	info, err := env.Info(ctx)
	return info, err == nil
}

func hasRules(selection thread.Selection) bool {
	return selection.Config.State != thread.ConfigPending && selection.Config.State != thread.ConfigFailed
}

// materialise works out what a selection means on its machine, with that machine's roots.
func (c configuration) materialise(selection thread.Selection, env envs.Environment, info machine.Info) *tool.Place {
	return c.placeWith(selection, c.files(env), info)
}

// unselectedLocal is this machine for reading the user's attachments, when the
// thread works elsewhere. What would be hidden if it were selected is hidden.
func (t *turnContext) unselectedLocal() *tool.Place {
	selection := thread.Selection{EnvironmentID: thread.LocalID, Cwd: t.workspace, Config: t.manager.Configured(thread.LocalID).Config}
	if owned, ok := t.environments.Owned()[thread.LocalID]; ok {
		selection.Config = owned
	}
	home, _ := os.UserHomeDir()
	info := machine.Info{Home: cmp.Or(machine.Path(home), sandbox.AccountHome())}
	return t.placeWith(selection, t.session.withBuffers(t.session.host.ownFiles), info)
}

func (c configuration) placeWith(selection thread.Selection, files tool.Reader, info machine.Info) *tool.Place {
	place := &tool.Place{
		ID: selection.EnvironmentID, Info: info, Cwd: cmp.Or(selection.Cwd, info.Cwd),
		Config: c.effective(selection), Files: files,
	}
	options := sandbox.Options{
		Mode: place.Config.SandboxMode, Cwd: place.Cwd, Roots: place.Config.WorkspaceRoots,
		DenyRead: place.Config.DenyRead, Network: *place.Config.Network, Backend: place.Config.SandboxBackend,
		AllowRead: place.Config.AllowRead, Restricted: c.restricted(selection),
	}
	if len(selection.Config.DenyRead) > 0 {
		// The thread chooses its cwd, and must not get out from under **/.env that way.
		options.Anchors = c.ownersFolders(place.ID, info)
	}
	if place.ID == thread.LocalID {
		options.Writable = c.config.WorkspaceWrite.WritableRoots
	}
	place.Profile = sandbox.New(options, info)
	return place
}

// ownersFolders returns where a thread would work on a machine if it chose no cwd.
func (c configuration) ownersFolders(id string, info machine.Info) []machine.Path {
	if id == thread.LocalID {
		return sandbox.DefaultRoots(c.workspace, info)
	}
	return sandbox.DefaultRoots(cmp.Or(c.manager.Configured(id).Cwd, info.Cwd), info)
}

// projectAt describes the project in a place's cwd.
func projectAt(place *tool.Place, files guidance.Files) guidance.Query {
	return guidance.Query{
		Files: files, Profile: place.Profile, Dir: place.Cwd, SkillRoots: place.Config.CapabilityRoots,
		Project: true, Home: place.Info.Home, AllowRead: place.Config.AllowRead,
	}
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
