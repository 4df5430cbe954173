// Package mcp keeps a thread's MCP servers running in the background and lends
// their tools to its steps.
package mcp

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/session/config"
)

// A Spec is all that makes a server what it is: an equal Spec is the same server.
type Spec struct {
	Name string
	config.MCPServer
	// InConfigFile is false for a repository's or an editor's.
	InConfigFile bool
	// Env runs a stdio server. Its workspace there is Dir, or else the executor's own folder.
	Env envs.Environment
	Dir string // may begin with ~
	// Roots are the workspace's folders, if they are not just that one.
	Roots []machine.Path
	// ExtraRoots add to those.
	ExtraRoots []machine.Path
	// Withhold names the variables that must not reach it.
	Withhold []string
	// Confinement, if set, puts a stdio server into a sandbox.
	Confinement *Confinement
}

func (s Spec) equal(other Spec) bool {
	return s.Name == other.Name && s.Env == other.Env && s.Dir == other.Dir && s.Confinement.equal(other.Confinement) && slices.Equal(s.Roots, other.Roots) &&
		slices.Equal(s.ExtraRoots, other.ExtraRoots) && slices.Equal(s.Withhold, other.Withhold) && reflect.DeepEqual(s.MCPServer, other.MCPServer)
}

// A Pool holds running servers. No method but Close waits for one.
type Pool struct {
	log      *slog.Logger
	warn     func(message string)
	accounts Accounts
	workers  sync.WaitGroup

	mu      sync.Mutex // guards the rest
	servers []*Server
	closed  bool
}

// NewPool returns an empty Pool, which tells warn when a server fails.
func NewPool(log *slog.Logger, warn func(message string), accounts Accounts) *Pool {
	return &Pool{log: log, warn: warn, accounts: accounts}
}

// Sync starts the wanted servers that are missing and stops all others. It calls
// wanted under its lock, so that of two racing calls the later view wins.
func (p *Pool) Sync(wanted func() []Spec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	specs := wanted()
	p.servers = slices.DeleteFunc(p.servers, func(s *Server) bool {
		keep := slices.ContainsFunc(specs, s.equal)
		if !keep {
			s.stop(nil)
		}
		return !keep
	})
	for _, spec := range specs {
		if p.findLocked(spec) == nil {
			p.servers = append(p.servers, p.start(spec))
		}
	}
}

// Revive starts the servers that have failed again.
func (p *Pool) Revive() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range p.servers {
		if s.Status().Err != nil {
			p.servers[i] = p.start(s.Spec)
		}
	}
}

// SignedIn has the servers of that name try the user's new tokens.
func (p *Pool) SignedIn(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range p.servers {
		if s.Name != name {
			continue
		}
		s.mu.Lock()
		ready := s.status.Ready
		s.status.NeedsSignIn = false
		s.mu.Unlock()
		if !ready {
			s.stop(nil)
			p.servers[i] = p.start(s.Spec)
		}
	}
}

// Find returns the server for spec, or nil if it has not been started.
func (p *Pool) Find(spec Spec) *Server {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.findLocked(spec)
}

func (p *Pool) findLocked(spec Spec) *Server {
	if i := slices.IndexFunc(p.servers, func(s *Server) bool { return s.equal(spec) }); i >= 0 {
		return p.servers[i]
	}
	return nil
}

func (p *Pool) start(spec Spec) *Server {
	ctx, stop := context.WithCancelCause(context.Background())
	s := &Server{Spec: spec, log: p.log.With("mcp", spec.Name), warn: p.warn, accounts: p.accounts, stop: stop, started: make(chan struct{}), gone: make(chan struct{})}
	p.workers.Go(func() {
		defer stop(nil)
		if err := s.run(ctx); ctx.Err() == nil {
			p.warn("The MCP server " + spec.Name + " failed: " + err.Error())
		}
	})
	return s
}

// Close stops every server and waits for that.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, s := range p.servers {
		s.stop(nil)
	}
	p.servers, p.closed = nil, true
	p.mu.Unlock()
	p.workers.Wait()
}
