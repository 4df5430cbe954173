package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/trust"
)

// ErrNoEnvironment is why an MCP server cannot be located.
var ErrNoEnvironment = errors.New("its environment_id names no known machine")

// MCPConfigs returns the enabled servers by name, each with its environment filled in.
func (v Version) MCPConfigs() []mcp.Spec {
	all := map[string]config.MCPServer{}
	maps.Copy(all, v.editorServers)
	maps.Copy(all, v.Config.MCPServers)
	var specs []mcp.Spec
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if server := all[name]; server.Enabled == nil || *server.Enabled {
			server.EnvironmentID = cmp.Or(server.EnvironmentID, thread.LocalID)
			_, inFile := v.Config.MCPServers[name]
			specs = append(specs, mcp.Spec{Name: name, MCPServer: server, InConfigFile: inFile})
		}
	}
	for _, selection := range v.Settings.Environments { // a repository's come last, and take no name that is in use
		for _, spec := range v.Repositories.Servers(v.Site(selection)) {
			if _, taken := all[spec.Name]; !taken {
				all[spec.Name], specs = spec.MCPServer, append(specs, spec)
			}
		}
	}
	return specs
}

// Site says where a selection works.
func (v Version) Site(selection thread.Selection) trust.Site {
	return trust.Site{Machine: v.Machine(selection.EnvironmentID), Folder: selection.Folder()}
}

// LocateMCP completes spec with its machine, or says why the server cannot run there.
// Only local may host a server without being selected: the user's tools live there.
func (v Version) LocateMCP(spec mcp.Spec, selections []thread.Selection) (mcp.Spec, error) {
	id := spec.EnvironmentID
	i := slices.IndexFunc(selections, func(s thread.Selection) bool { return s.EnvironmentID == id })
	env, known := v.Manager.Environment(id)
	switch {
	case i >= 0 && !HasRules(selections[i]):
		return spec, fmt.Errorf("the config of machine %q is %s", id, selections[i].Config.State)
	case spec.URL != "":
		return spec, nil
	case !known:
		return spec, fmt.Errorf("%w: %q", ErrNoEnvironment, id)
	case i >= 0:
		spec.Dir, spec.Roots = selections[i].Folder(), v.Effective(selections[i]).WorkspaceRoots
		spec.ExtraRoots = v.extraRoots(selections[i])
	case id == thread.LocalID:
		spec.Dir = string(v.Workspace)
	default:
		return spec, fmt.Errorf("machine %q is not selected", id)
	}
	spec.Env, spec.Withhold = env, v.Catalog.KeyVariables()
	return spec, nil
}

// MCPSpecs returns the servers that can run under the given selections.
func (v Version) MCPSpecs(selections []thread.Selection) []mcp.Spec {
	var specs []mcp.Spec
	for _, spec := range v.MCPConfigs() {
		if spec, err := v.LocateMCP(spec, selections); err == nil {
			specs = append(specs, spec)
		}
	}
	return specs
}

// MCPPolicy is the environment's, which holds also while it is not selected.
func (v Version) MCPPolicy(id string, selections []thread.Selection) *thread.MCPPolicy {
	if i := slices.IndexFunc(selections, func(s thread.Selection) bool { return s.EnvironmentID == id }); i >= 0 {
		return selections[i].Config.MCP
	}
	config, _ := v.ConfigOf(id)
	return config.MCP
}

// MCPAllows fails closed: a pattern that is broken allows nothing and denies everything.
func MCPAllows(policy *thread.MCPPolicy, server, tool string) bool {
	if policy == nil {
		return true
	}
	matches := func(patterns []string, ifBroken bool) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			serverPattern, toolPattern, hasTool := strings.Cut(pattern, "/")
			if !hasTool {
				toolPattern = "*"
			}
			// A slash in a name must not stop a star.
			flat := strings.NewReplacer("/", "\x00").Replace
			matched, err := path.Match(serverPattern+"/"+flat(toolPattern), flat(server)+"/"+flat(tool))
			return matched || err != nil && ifBroken
		})
	}
	return !matches(policy.Deny, true) && (len(policy.Allow) == 0 || matches(policy.Allow, false))
}
