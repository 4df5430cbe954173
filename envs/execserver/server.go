// Package execserver serves this machine to a sidecar, or to Codex. It runs what
// it is told to, inside the sandbox that it is told to use, and decides nothing.
package execserver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs/local"
	"agent-sidecar/internal/rpc"
)

const defaultHold = 30 * time.Second

var errClosed = errors.New("the executor is shutting down")

// Options mostly say what a Server does while no client is there.
type Options struct {
	// Linger is how long a session and its processes outlast their connection.
	// Zero ends them with it, which suits stdio.
	Linger time.Duration
	// Hold is how much of that time a process waits rather than lose output.
	// After it, the process runs on and its oldest output goes. Zero means 30 s.
	Hold time.Duration
	// IdleAfter is how long the Server must be without connections and sessions
	// for Idle to be closed. Zero means never.
	IdleAfter time.Duration
	// LogIn gives commands the variables of the user's shell, unless they say otherwise.
	LogIn bool
}

// A Server holds the sessions of any number of connections.
type Server struct {
	options Options
	local   *local.Machine
	disk    disk
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	idle    chan struct{}

	mu        sync.Mutex // guards the rest
	sessions  map[string]*session
	users     int // connections and sessions
	idleTimer *time.Timer
}

// New returns a Server for this machine.
func New(options Options) *Server {
	options.Hold = cmp.Or(options.Hold, defaultHold)
	s := &Server{options: options, local: local.New(), sessions: map[string]*session{}, idle: make(chan struct{})}
	s.disk.FS = s.local.Disk()
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if options.LogIn {
		s.local.LogIn()
	}
	if options.IdleAfter > 0 {
		s.idleTimer = time.AfterFunc(options.IdleAfter, sync.OnceFunc(func() { close(s.idle) }))
	}
	return s
}

// Serve speaks to one client until it leaves, ctx ends or the Server is closed.
// It closes t, and returns what broke it, if anything did.
func (s *Server) Serve(ctx context.Context, t rpc.Transport) error {
	if !s.enter() {
		return errors.Join(errClosed, t.Close())
	}
	defer s.leave()
	return newConnection(s, t).serve(ctx)
}

// Idle is closed once nobody has used the Server for Options.IdleAfter.
func (s *Server) Idle() <-chan struct{} { return s.idle }

// Close ends every connection, session and process, and waits for that.
func (s *Server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.countUsersLocked(0)
	sessions := slices.Collect(maps.Values(s.sessions))
	s.mu.Unlock()
	for _, session := range sessions {
		session.end()
	}
	err := s.local.Close()
	s.workers.Wait()
	return err
}

// enter counts a user, unless the Server is closed.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.workers.Add(1)
	s.countUsersLocked(+1)
	return true
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.countUsersLocked(-1)
	s.workers.Done()
}

func (s *Server) countUsersLocked(change int) {
	s.users += change
	switch {
	case s.idleTimer == nil:
	case s.users == 0 && s.ctx.Err() == nil:
		s.idleTimer.Reset(s.options.IdleAfter)
	default:
		s.idleTimer.Stop()
	}
}

// session returns the session with that id, or a new one if id is empty.
func (s *Server) session(id string) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != "" || s.ctx.Err() != nil {
		return s.sessions[id]
	}
	session := newSession(s)
	s.sessions[session.id] = session
	s.countUsersLocked(+1)
	return session
}

func (s *Server) forget(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session.id)
	s.countUsersLocked(-1)
}
