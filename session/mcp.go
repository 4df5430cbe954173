package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/config"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/tool"
)

var errNoEnvironment = errors.New("its environment_id names no known machine")

// AddMCPServers gives this thread servers that the editor has configured. Those
// in config.toml win over any of the same name.
func (s *Session) AddMCPServers(servers map[string]config.MCPServer) error {
	return s.reconfigure(func(c configuration) (configuration, error) {
		c.editorServers = maps.Clone(servers)
		return c, nil
	})
}

// mcpConfigs returns the enabled servers by name, each with its environment filled in.
func (c configuration) mcpConfigs() []mcp.Spec {
	all := map[string]config.MCPServer{}
	maps.Copy(all, c.editorServers)
	maps.Copy(all, c.config.MCPServers)
	var specs []mcp.Spec
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if server := all[name]; server.Enabled == nil || *server.Enabled {
			server.EnvironmentID = cmp.Or(server.EnvironmentID, thread.LocalID)
			specs = append(specs, mcp.Spec{Name: name, MCPServer: server})
		}
	}
	return specs
}

// locate completes spec with its machine, or says why the server cannot run there.
// Only local may host a server without being selected: the user's tools live there.
func (c configuration) locate(spec mcp.Spec, selections []thread.Selection) (mcp.Spec, error) {
	id := spec.EnvironmentID
	i := slices.IndexFunc(selections, func(s thread.Selection) bool { return s.EnvironmentID == id })
	env, known := c.manager.Environment(id)
	switch {
	case i >= 0 && !hasRules(selections[i]):
		return spec, fmt.Errorf("the config of environment %q is %s", id, selections[i].Config.State)
	case spec.URL != "":
		return spec, nil
	case !known:
		return spec, fmt.Errorf("%w: %q", errNoEnvironment, id)
	case i >= 0:
		spec.Dir, spec.Roots = selections[i].Cwd, c.effective(selections[i]).WorkspaceRoots
	case id == thread.LocalID:
		spec.Dir = c.workspace
	default:
		return spec, fmt.Errorf("environment %q is not selected", id)
	}
	spec.Env, spec.Withhold = env, c.catalog.KeyVariables()
	return spec, nil
}

func (c configuration) mcpSpecs(selections []thread.Selection) []mcp.Spec {
	var specs []mcp.Spec
	for _, spec := range c.mcpConfigs() {
		if spec, err := c.locate(spec, selections); err == nil {
			specs = append(specs, spec)
		}
	}
	return specs
}

// wantedServers are those of the next turn, and those that the running one still has.
func (s *Session) wantedServers() []mcp.Spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	specs := s.current.mcpSpecs(s.current.settings.Environments)
	if t := s.active; t != nil {
		specs = append(specs, t.mcpSpecs(t.selections())...)
	}
	return specs
}

// bindMCP returns the tools that the turn's servers have now.
func (st *stepContext) bindMCP(ctx context.Context) []*tool.Tool {
	t := st.turn
	var selections []thread.Selection
	for _, s := range st.sites {
		selections = append(selections, s.Selection)
	}

	var tools []*tool.Tool
	var starting []*mcp.Server
	for _, spec := range t.mcpConfigs() {
		spec, err := t.locate(spec, selections)
		if errors.Is(err, errNoEnvironment) {
			t.session.warn(fmt.Sprintf("The MCP server %s is left out: %v", spec.Name, err))
		}
		server := t.session.servers.Find(spec)
		if err != nil || server == nil {
			continue
		}
		status := server.Latest(ctx, t.session.host.patience.slack)
		if !status.Ready && status.Err == nil {
			starting = append(starting, server)
		}
		policy := t.mcpPolicy(spec.EnvironmentID, selections)
		for _, offered := range status.Tools {
			if permits(policy, spec.Name, offered.Name) && (offered.ReadOnly || !t.planning()) {
				tools = append(tools, tool.MCP(server, offered))
			}
		}
	}
	if len(starting) > 0 {
		tools = append(tools, tool.WaitForMCP(starting))
	}
	return tools
}

// mcpPolicy is the environment's, which holds also while it is not selected.
func (c configuration) mcpPolicy(id string, selections []thread.Selection) *thread.MCPPolicy {
	if i := slices.IndexFunc(selections, func(s thread.Selection) bool { return s.EnvironmentID == id }); i >= 0 {
		return selections[i].Config.MCP
	}
	if owned, ok := c.environments.Owned()[id]; ok {
		return owned.MCP
	}
	return c.manager.Configured(id).Config.MCP
}

// permits fails closed: a pattern that is broken allows nothing and denies everything.
func permits(policy *thread.MCPPolicy, server, tool string) bool {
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

// AwaitMCPServers is MCPServers, once each server is ready or has failed.
func (s *Session) AwaitMCPServers(ctx context.Context) []thread.MCPServer {
	c := s.configuration()
	for _, spec := range c.mcpSpecs(c.settings.Environments) {
		if server := s.servers.Find(spec); server != nil {
			_ = server.Await(ctx) // its status tells
		}
	}
	return s.MCPServers()
}

// MCPServers says how each configured server stands.
func (s *Session) MCPServers() []thread.MCPServer {
	c := s.configuration()
	var list []thread.MCPServer
	for _, spec := range c.mcpConfigs() {
		var status mcp.Status
		if spec, status.Err = c.locate(spec, c.settings.Environments); status.Err == nil {
			if server := s.servers.Find(spec); server != nil {
				status = server.Status()
			}
		}
		described := thread.MCPServer{Name: spec.Name, EnvironmentID: spec.EnvironmentID, Status: string(thread.Starting)}
		if status.Ready {
			described.Status = string(thread.Ready)
		} else if status.Err != nil {
			described.Status, described.Error = string(thread.Unreachable), status.Err.Error()
		}
		policy := c.mcpPolicy(spec.EnvironmentID, c.settings.Environments)
		for _, offered := range status.Tools {
			if permits(policy, spec.Name, offered.Name) {
				described.Tools = append(described.Tools, offered.Name)
			}
		}
		list = append(list, described)
	}
	return list
}
