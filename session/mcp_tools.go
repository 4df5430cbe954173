package session

import (
	"context"
	"errors"
	"fmt"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/settings"
	"agent-sidecar/session/tool"
)

// syncServers starts and stops MCP servers to match the settings.
func (s *Session) syncServers() { s.servers.Sync(s.top().wantedServers) }

// wantedServers are those of the next turn, and those that the running one still has.
func (s *Session) wantedServers() []mcp.Spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	specs := s.current.MCPSpecs(s.current.Settings.Environments)
	if t := s.active; t != nil {
		specs = append(specs, t.MCPSpecs(t.Environments.Selections())...)
	}
	return specs
}

// bindMCP notes what the turn's servers have now.
func (st *stepContext) bindMCP(ctx context.Context) {
	t := st.turn
	top := t.top() // a subagent has its parent's servers
	selections := top.Environments.Selections()
	for _, spec := range top.MCPConfigs() {
		spec, err := top.LocateMCP(spec, selections)
		if errors.Is(err, settings.ErrNoEnvironment) {
			t.session.warn(fmt.Sprintf("The MCP server %s is left out: %v", spec.Name, err))
		}
		server := t.session.servers.Find(spec)
		if err != nil || server == nil {
			continue
		}
		status := server.Latest(ctx, t.session.host.patience.slack)
		if !status.Ready && status.Err == nil {
			st.starting = append(st.starting, server)
		}
		policy := top.MCPPolicy(spec.EnvironmentID, selections)
		bound := boundServer{name: spec.Name, instructions: status.Instructions}
		for _, offered := range status.Tools {
			if call := tool.MCP(server, offered); settings.MCPAllows(policy, spec.Name, offered.Name) && (offered.ReadOnly || !t.Planning()) && t.mayUse(call) {
				bound.tools = append(bound.tools, call)
			}
		}
		st.servers = append(st.servers, bound)
	}
}

// AwaitMCPServers is MCPServers, once each server is ready or has failed.
func (s *Session) AwaitMCPServers(ctx context.Context) []thread.MCPServer {
	v := s.version()
	for _, spec := range v.MCPSpecs(v.Settings.Environments) {
		if server := s.servers.Find(spec); server != nil {
			_ = server.Await(ctx) // its status tells
		}
	}
	return s.MCPServers()
}

// MCPServers says how each configured server stands.
func (s *Session) MCPServers() []thread.MCPServer {
	v := s.version()
	var list []thread.MCPServer
	for _, spec := range v.MCPConfigs() {
		var status mcp.Status
		if spec, status.Err = v.LocateMCP(spec, v.Settings.Environments); status.Err == nil {
			if server := s.servers.Find(spec); server != nil {
				status = server.Status()
			}
		}
		described := thread.MCPServer{Name: spec.Name, EnvironmentID: spec.EnvironmentID, Status: string(thread.Starting), NeedsSignIn: status.NeedsSignIn}
		if status.Ready {
			described.Status = string(thread.Ready)
		} else if status.Err != nil {
			described.Status, described.Error = string(thread.Unreachable), status.Err.Error()
		}
		policy := v.MCPPolicy(spec.EnvironmentID, v.Settings.Environments)
		for _, offered := range status.Tools {
			if settings.MCPAllows(policy, spec.Name, offered.Name) {
				described.Tools = append(described.Tools, offered.Name)
			}
		}
		list = append(list, described)
	}
	return list
}
