package acp

import (
	"context"
	"fmt"

	sdk "github.com/coder/acp-go-sdk"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session"
	"agent-sidecar/session/config"
)

func (a *agent) view(id sdk.SessionId) (*view, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if v := a.views[string(id)]; v != nil {
		return v, nil
	}
	return nil, thread.Errorf(thread.NotFound, "no session with the id %q is open", id)
}

func (a *agent) newSession(ctx context.Context, p sdk.NewSessionRequest) (response sdk.NewSessionResponse, err error) {
	workspace, err := machine.ParsePath(p.Cwd)
	if err != nil {
		return response, thread.Errorf(thread.BadRequest, "cwd: %w", err)
	}
	started, err := a.host.Start(workspace, thread.Update{})
	if err != nil {
		return response, err
	}
	if err := a.addServers(started, p.McpServers); err != nil {
		started.Close()
		return response, err
	}
	v := a.adopt(ctx, started, started.State())
	return sdk.NewSessionResponse{SessionId: v.id, Modes: v.modes(), ConfigOptions: v.options()}, nil
}

// adopt makes a thread's events reach the client.
func (a *agent) adopt(ctx context.Context, open *session.Session, state thread.State) *view {
	a.mu.Lock()
	defer a.mu.Unlock()
	v := a.views[state.ThreadID]
	if v == nil {
		v = &view{
			agent: a, id: sdk.SessionId(state.ThreadID), session: open, shown: state,
			running: map[string]*liveItem{}, ends: map[string]*turnEnd{}, closed: make(chan struct{}),
		}
		v.buffers = a.buffersOf(v.id)
		a.views[state.ThreadID] = v
	}
	rpc.AfterReply(ctx, v.offerCommands)
	return v
}

func (a *agent) closeSession(ctx context.Context, p sdk.CloseSessionRequest) (sdk.CloseSessionResponse, error) {
	v, err := a.view(p.SessionId)
	if err != nil {
		return sdk.CloseSessionResponse{}, err
	}
	a.mu.Lock()
	delete(a.views, string(v.id))
	a.mu.Unlock()
	rpc.Async(ctx)
	v.session.Close()
	close(v.closed)
	return sdk.CloseSessionResponse{}, nil
}

func (a *agent) addServers(open *session.Session, offered []sdk.McpServer) error {
	servers := map[string]config.MCPServer{}
	for i, server := range offered {
		switch {
		case server.Stdio != nil:
			env := map[string]string{}
			for _, variable := range server.Stdio.Env {
				env[variable.Name] = variable.Value
			}
			servers[server.Stdio.Name] = config.MCPServer{Command: server.Stdio.Command, Args: server.Stdio.Args, Env: env}
		case server.Http != nil:
			headers := map[string]string{}
			for _, header := range server.Http.Headers {
				headers[header.Name] = header.Value
			}
			servers[server.Http.Name] = config.MCPServer{URL: server.Http.Url, HTTPHeaders: headers}
		default:
			a.warn("", fmt.Sprintf("the editor's MCP server number %d is left out: only stdio and http are supported", i+1))
		}
	}
	if len(servers) == 0 {
		return nil
	}
	return open.AddMCPServers(servers)
}
