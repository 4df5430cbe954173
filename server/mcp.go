package server

import (
	"context"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

func (s *server) routeMCP(r *rpc.Routes) {
	rpc.Handle(r, wire.MCPList, s.listMCPServers)
	rpc.HandleAsync(r, wire.MCPLogin, s.startSignIn)
	rpc.HandleAsync(r, wire.MCPAwaitLogin, s.awaitSignIn)
}

func (s *server) listMCPServers(_ context.Context, p wire.ThreadParams) (wire.MCPServers, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.MCPServers, error) {
		return wire.MCPServers{Servers: open.MCPServers()}, nil
	})
}

func (s *server) startSignIn(_ context.Context, p wire.MCPLoginParams) (wire.MCPLoginPage, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (wire.MCPLoginPage, error) {
		url, err := open.StartSignIn(p.Name)
		return wire.MCPLoginPage{URL: url}, err
	})
}

func (s *server) awaitSignIn(ctx context.Context, p wire.MCPLoginParams) (thread.MCPServer, error) {
	return inThread(s, p.ThreadID, func(open *session.Session) (thread.MCPServer, error) { return open.AwaitSignIn(ctx, p.Name) })
}
