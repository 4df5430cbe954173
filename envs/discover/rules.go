package discover

import (
	"cmp"
	"path"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/tomlfile"
)

// Rules are what an environment may set for itself. What it leaves out follows the thread.
type Rules struct {
	SandboxMode    sandbox.Mode     `toml:"sandbox_mode,omitempty"`
	SandboxBackend string           `toml:"sandbox_backend,omitempty"`
	WorkspaceRoots []machine.Path   `toml:"-"`
	DenyRead       []string         `toml:"deny_read,omitempty"`
	AllowRead      []string         `toml:"allow_read,omitempty"`
	Network        *sandbox.Network `toml:"network,omitempty"`

	LoginShell *bool              `toml:"login_shell,omitempty"`
	EnvPolicy  *machine.EnvPolicy `toml:"shell_environment_policy,omitempty"`

	ExecPolicy string `toml:"rules,omitempty"`
	MCP        *struct {
		Allow []string `toml:"allow"`
		Deny  []string `toml:"deny"`
	} `toml:"mcp,omitempty"`
	CapabilityRoots []machine.Path `toml:"-"`

	// The two lists of paths, as they were written.
	RawWorkspaceRoots  []string `toml:"workspace_roots,omitempty"`
	RawCapabilityRoots []string `toml:"capability_roots,omitempty"`
}

// check validates the rules in table. Only expand knows what ~ means on their machine.
func (r *Rules) check(table *tomlfile.Key, expand func(string) (string, error)) error {
	var workspaceErr, capabilityErr error
	r.WorkspaceRoots, workspaceErr = paths(table.At("workspace_roots"), expand)
	r.CapabilityRoots, capabilityErr = paths(table.At("capability_roots"), expand)
	errs := []error{
		workspaceErr,
		capabilityErr,
		table.At("sandbox_backend").Wrap(sandbox.ValidateBackend(r.SandboxBackend)),
		table.At("deny_read").Wrap(sandbox.ValidateDenyRead(r.DenyRead)),
		table.At("allow_read").Wrap(sandbox.ValidateAllowRead(r.AllowRead)),
		table.At("shell_environment_policy", "inherit").OneOf("all", "core", "none"),
	}
	if mode := table.At("sandbox_mode"); mode.Present() {
		errs = append(errs, mode.Wrap(r.SandboxMode.Validate()))
	}
	if r.Network != nil {
		errs = append(errs, table.At("network", "allow").Wrap(r.Network.Validate()))
	}
	if r.EnvPolicy != nil {
		r.EnvPolicy.Inherit = cmp.Or(r.EnvPolicy.Inherit, "all")
	}
	for _, list := range table.At("mcp").Children() {
		for _, glob := range list.Children() {
			_, err := path.Match(glob.Text(), "")
			errs = append(errs, glob.Wrap(err))
		}
	}
	return cmp.Or(errs...)
}

func paths(list *tomlfile.Key, expand func(string) (string, error)) ([]machine.Path, error) {
	var parsed []machine.Path
	for _, item := range list.Children() {
		name, err := expand(item.Text())
		if err != nil {
			return nil, item.Wrap(err)
		}
		one, err := machine.ParsePath(name)
		if err != nil {
			return nil, item.Wrap(err)
		}
		parsed = append(parsed, one)
	}
	return parsed, nil
}
