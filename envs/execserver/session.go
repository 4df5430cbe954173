package execserver

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs/execproto"
)

const (
	maxProcesses = 1024 // that have not finished, in one session

	// A finished process stays readable for keepFinished, as in Codex, as long as
	// all of them weigh no more than finishedBudget.
	keepFinished   = 80 * time.Second
	finishedBudget = 16 * execproto.Window
	recordWeight   = 4 << 10
)

// A session is a client's processes. One connection at a time is attached to it.
type session struct {
	server *Server
	id     string
	ctx    context.Context // ends with the session
	cancel context.CancelFunc

	mu      sync.Mutex // guards the rest, and the state of every process
	changed sync.Cond

	conn *connection // nil while the client is away
	// away counts the times that a connection has come or gone, for timers to know that they are stale.
	away   int
	timers []*time.Timer
	// abandoned means that the client has been away too long for processes to wait for it.
	abandoned bool
	closed    bool // by the client

	processes      map[string]*process
	finished       []*process // oldest first
	finishedWeight int
}

func newSession(server *Server) *session {
	s := &session{server: server, id: rand.Text(), processes: map[string]*process{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.changed.L = &s.mu
	return s
}

// attach makes c the session's connection. The one before may have died unnoticed, so it is dropped.
func (s *session) attach(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	if s.conn != nil {
		s.conn.cancel()
	}
	s.setConnLocked(c)
	return true
}

func (s *session) detach(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != c {
		return
	}
	s.setConnLocked(nil)
	if s.server.options.Linger == 0 {
		s.endLocked()
		return
	}
	s.ifStillAwayLocked(s.server.options.Linger, s.endLocked)
	s.ifStillAwayLocked(s.server.options.Hold, func() {
		s.abandoned = true
		s.changed.Broadcast()
	})
}

func (s *session) setConnLocked(c *connection) {
	for _, timer := range s.timers {
		timer.Stop()
	}
	s.conn, s.timers, s.abandoned = c, nil, false
	s.away++
}

func (s *session) ifStillAwayLocked(after time.Duration, doLocked func()) {
	away := s.away
	s.timers = append(s.timers, time.AfterFunc(after, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.away == away {
			doLocked()
		}
	}))
}

// end terminates the session's processes. It cannot be resumed afterwards.
func (s *session) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLocked()
}

// close is end at the client's own wish, so it misses no checkpoint.
func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.endLocked()
}

func (s *session) endLocked() {
	if s.ctx.Err() != nil {
		return
	}
	for _, p := range s.processes {
		if p.watched && !s.closed {
			s.server.local.Abandon()
			break
		}
	}
	s.cancel() // on which every process terminates itself
	s.setConnLocked(nil)
	s.changed.Broadcast()
	s.server.forget(s)
}

// reserve claims an id for a process that c is about to start.
func (s *session) reserve(c *connection, params execproto.StartParams) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweepLocked()
	switch {
	case s.conn != c: // so a client that has resumed knows for sure what has started
		return nil, badRequest("the session has ended or moved to another connection")
	case s.processes[params.ProcessID] != nil:
		return nil, badRequest("the process id %q is in use", params.ProcessID)
	case len(s.processes)-len(s.finished) >= maxProcesses:
		return nil, badRequest("the session has reached its limit of %d processes", maxProcesses)
	}
	p := newProcess(s, params)
	s.processes[p.id] = p
	return p, nil
}

// lookup returns a process that may still be starting, or nil.
func (s *session) lookup(id string) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processes[id]
}

// retireLocked forgets a process, now or later, once nothing of it runs or is owed.
func (s *session) retireLocked(p *process) {
	switch {
	case !p.gone || !p.log.closed() || s.processes[p.id] != p:
	case !p.acknowledged:
		p.finishedAt = time.Now()
		s.finished = append(s.finished, p)
		s.finishedWeight += p.log.weight + recordWeight
		s.sweepLocked()
	case p.log.weight == 0:
		delete(s.processes, p.id)
	}
}

func (s *session) sweepLocked() {
	stale := 0
	for _, p := range s.finished {
		if s.finishedWeight <= finishedBudget && time.Since(p.finishedAt) < keepFinished {
			break
		}
		s.finishedWeight -= p.log.weight + recordWeight
		delete(s.processes, p.id)
		stale++
	}
	s.finished = slices.Delete(s.finished, 0, stale)
}

func (s *session) recheckStanding() {
	s.mu.Lock()
	conn := s.conn
	s.mu.Unlock()
	if conn != nil {
		conn.standing.recheck()
	}
}
