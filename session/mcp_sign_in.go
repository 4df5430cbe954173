package session

import (
	"context"
	"slices"
	"sync"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/mcp"
	"agent-sidecar/session/settings"
)

// signIns holds the latest sign-in that a thread's user has begun for each server.
type signIns struct {
	starting sync.Mutex // is held while one replaces another, since both may want one port
	byName   sync.Map   // of *mcp.SignIn
}

func findMCPServer(v settings.Version, name string) (mcp.Spec, error) {
	for _, spec := range v.MCPConfigs() {
		if spec.Name == name {
			return spec, nil
		}
	}
	return mcp.Spec{}, thread.Errorf(thread.NotFound, "there is no MCP server %q, or it is not enabled", name)
}

// StartSignIn begins to sign in to an MCP server, and returns the page for the user to visit.
func (s *Session) StartSignIn(name string) (url string, _ error) {
	setup, err := s.host.load() // the user may just have added a client_id
	if err != nil {
		return "", refuse(err)
	}
	v := s.version()
	v.Setup = setup
	spec, err := findMCPServer(v, name)
	if err != nil {
		return "", err
	}
	s.signIns.starting.Lock()
	defer s.signIns.starting.Unlock()
	if earlier, begun := s.signIns.find(name); begun {
		earlier.Cancel()
		_, _ = earlier.Wait()
	}
	signIn, err := mcp.StartSignIn(s.ctx, spec, s.host.credentials, setup.Config.CredentialStore)
	if err != nil {
		return "", refuse(err)
	}
	s.signIns.byName.Store(name, signIn)
	return signIn.URL, nil
}

func (all *signIns) find(name string) (*mcp.SignIn, bool) {
	found, _ := all.byName.Load(name)
	signIn, ok := found.(*mcp.SignIn)
	return signIn, ok
}

// AwaitSignIn waits for the user's browser, and then for the server to start. If ctx ends, so does the sign-in.
func (s *Session) AwaitSignIn(ctx context.Context, name string) (thread.MCPServer, error) {
	signIn, begun := s.signIns.find(name)
	if !begun {
		return thread.MCPServer{}, thread.Errorf(thread.NotFound, "no sign-in to %q has begun", name)
	}
	defer context.AfterFunc(ctx, signIn.Cancel)()
	if _, err := signIn.Wait(); err != nil {
		return thread.MCPServer{}, refuse(err)
	}
	for _, open := range s.host.Sessions() {
		open.servers.SignedIn(name)
	}
	v := s.version()
	for _, spec := range v.MCPSpecs(v.Settings.Environments) {
		if server := s.servers.Find(spec); server != nil && spec.Name == name {
			_ = server.Await(ctx) // its status tells
		}
	}
	servers := s.MCPServers()
	if i := slices.IndexFunc(servers, func(server thread.MCPServer) bool { return server.Name == name }); i >= 0 {
		return servers[i], nil
	}
	return thread.MCPServer{Name: name, Status: string(thread.Starting)}, nil // it is new, and comes with the next turn
}
