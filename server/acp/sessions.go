package acp

import (
	"context"
	"fmt"
	"slices"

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
	roots, err := withLocalRoots(nil, p.AdditionalDirectories)
	if err != nil {
		return response, err
	}
	started, err := a.host.Start(workspace, thread.Update{ExtraRoots: &roots})
	if err != nil {
		return response, err
	}
	if err := a.addServers(started, p.McpServers); err != nil {
		started.Close()
		return response, err
	}
	v := a.attach(ctx, started)
	return sdk.NewSessionResponse{SessionId: v.id, Modes: v.modes(), ConfigOptions: v.options()}, nil
}

// withLocalRoots replaces the local ones among roots: a client always sends its whole list.
func withLocalRoots(roots []thread.FileRef, directories []string) ([]thread.FileRef, error) {
	roots = slices.DeleteFunc(slices.Clone(roots), func(root thread.FileRef) bool { return root.EnvironmentID == thread.LocalID })
	for _, directory := range directories {
		path, err := machine.ParsePath(directory)
		if err != nil {
			return nil, thread.Errorf(thread.BadRequest, "additionalDirectories: %w", err)
		}
		roots = append(roots, thread.FileRef{EnvironmentID: thread.LocalID, URI: path})
	}
	return roots, nil
}

// attach makes a thread's events reach the client, once the request has been answered.
func (a *agent) attach(ctx context.Context, open *session.Session) *view {
	v, err := a.view(sdk.SessionId(open.ID()))
	if err != nil {
		v = &view{agent: a, id: sdk.SessionId(open.ID()), session: open, ends: map[string]*turnEnd{}}
		v.buffers = a.buffersOf(v.id)
		client := session.Client{Notify: v.notify, Asker: a, Questions: true}
		if a.client.Fs.ReadTextFile {
			client.OverlayBuffers = v.buffers.Over
		}
		attachment, snapshot, resume := open.Attach(client)
		v.attachment, v.shown = attachment, snapshot.State
		v.transcript.Restore(snapshot.Turns)
		rpc.AfterReply(ctx, resume)
		a.mu.Lock()
		a.views[open.ID()] = v
		a.mu.Unlock()
	}
	rpc.Async(ctx) // as before anything is sent, see view.send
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
	v.session.BeginClose()
	rpc.Async(ctx)
	v.session.Close()
	v.attachment.Flush(ctx)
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
			a.warnLater(fmt.Sprintf("the editor's MCP server number %d is left out: only stdio and http are supported", i+1))
		}
	}
	if len(servers) == 0 {
		return nil
	}
	return open.AddMCPServers(servers)
}
