package settings

import (
	"cmp"
	"slices"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// Effective returns a selection's config with the thread's values where it has none.
func (v Version) Effective(selection thread.Selection) thread.EnvironmentConfig {
	config := selection.Config
	config.SandboxMode = cmp.Or(config.SandboxMode, v.Settings.SandboxMode)
	config.Network = cmp.Or(config.Network, &v.Settings.Network)
	if v.restricted(selection) {
		// Full access still lifts what the owner has left open.
		config.Network = cmp.Or(selection.Config.Network, &sandbox.Network{Enabled: true})
		if len(config.WorkspaceRoots) > 0 {
			config.SandboxMode = sandbox.WorkspaceWrite
		}
	}
	if v.Planning() {
		config.SandboxMode = sandbox.ReadOnly
	}
	if len(config.WorkspaceRoots) == 0 {
		config.WorkspaceRoots = selection.WorkspaceRoots
	}
	config.DenyRead = slices.Concat(v.Config.DenyRead, config.DenyRead)
	config.AllowRead = slices.Concat(v.Config.AllowRead, config.AllowRead)
	config.LoginShell = cmp.Or(config.LoginShell, v.Config.LoginShell)

	variables := *cmp.Or(config.EnvPolicy, &v.Config.EnvPolicy)
	variables.Inherit = cmp.Or(variables.Inherit, "all")
	variables.Exclude = slices.Concat(variables.Exclude, v.Catalog.KeyVariables())
	config.EnvPolicy = &variables
	return config
}

// restricted reports whether the thread asks for no sandbox on a machine whose
// owner has set limits that only a sandbox can keep.
func (v Version) restricted(selection thread.Selection) bool {
	own := selection.Config
	return v.Settings.SandboxMode == sandbox.FullAccess && !v.Planning() && own.SandboxMode == "" &&
		(len(own.DenyRead) > 0 || len(own.WorkspaceRoots) > 0 || own.Network != nil && !own.Network.Enabled)
}

// Confines reports whether a selection's commands run in a sandbox.
func (v Version) Confines(selection thread.Selection) bool {
	return v.restricted(selection) || v.Planning() || cmp.Or(selection.Config.SandboxMode, v.Settings.SandboxMode) != sandbox.FullAccess
}

// HasRules is false while an owner has yet to give a selection its config, or could not.
func HasRules(selection thread.Selection) bool {
	return selection.Config.State != thread.ConfigPending && selection.Config.State != thread.ConfigFailed
}

// placeWith works out what a selection means on its machine, with that machine's roots.
func (v Version) placeWith(selection thread.Selection, files envs.Reader, info machine.Info, opened Openings) *envs.Place {
	place := &envs.Place{
		ID: selection.EnvironmentID, Fingerprint: v.Manager.Fingerprint(selection.EnvironmentID), Info: info, Cwd: selection.CwdOn(info),
		Config: v.Effective(selection), Files: files,
	}
	options := sandbox.Options{
		Mode: place.Config.SandboxMode, Cwd: place.Cwd, Roots: place.Config.WorkspaceRoots,
		DenyRead: place.Config.DenyRead, Network: *place.Config.Network, Backend: place.Config.SandboxBackend,
		AllowRead: place.Config.AllowRead, Restricted: v.restricted(selection),
	}
	if len(selection.Config.DenyRead) > 0 || place.ID == thread.LocalID {
		// The thread chooses its cwd, as with a worktree, and must not get out from under **/.env that way.
		options.Anchors = v.ownersFolders(place.ID, info)
	}
	if place.ID == thread.LocalID {
		options.Writable = slices.Clone(v.Config.WorkspaceWrite.WritableRoots)
	}
	// These are not given as Roots, which would take the place of the cwd.
	opened = opened.within(selection, place.Config.SandboxMode)
	added := slices.Concat(v.extraRoots(selection), opened.Roots)
	for _, root := range added {
		options.Writable, options.Anchors = append(options.Writable, string(root)), append(options.Anchors, root)
	}
	place.Config.WorkspaceRoots = slices.Concat(place.Config.WorkspaceRoots, added)
	place.Profile = sandbox.New(options, info).Granting(opened.GitDirs...)
	return place
}

// ownersFolders returns where a thread would work on a machine if it chose no cwd.
func (v Version) ownersFolders(id string, info machine.Info) []machine.Path {
	if id == thread.LocalID {
		return sandbox.DefaultRoots(v.Workspace, info)
	}
	return sandbox.DefaultRoots(cmp.Or(v.Manager.Configured(id).Cwd, info.Cwd), info)
}

// Planning reports whether the thread is in plan mode, where nothing can be changed.
func (v Version) Planning() bool { return v.Settings.Mode == thread.PlanMode }
