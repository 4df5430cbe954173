package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous/noise"
)

// A registration is one connection of one executor, and its clients. The relay
// queues nothing: it reads a peer's next frame when it has written the last.
type registration struct {
	id, environmentID string
	key               noise.PublicKey

	conn    *websocket.Conn
	ctx     context.Context // ends with conn
	hangUp  context.CancelFunc
	ready   chan struct{}              // closed once conn is set
	clients map[string]*websocket.Conn // by stream id
}

var (
	errBadTicket = refusal{http.StatusUnauthorized, "unauthorized", "this address has been used or has expired"}
	errOccupied  = refusal{http.StatusConflict, "environment_in_use", "another executor is connected with this environment id"}
)

func (s *Server) relayExecutor(w http.ResponseWriter, r *http.Request) {
	t, ok := s.redeem(r.URL.Query().Get("ticket"), executorURL)
	if !ok {
		refuse(w, errBadTicket)
		return
	}
	reg := t.registration
	reg.ctx, reg.hangUp = context.WithCancel(r.Context())
	reg.ready, reg.clients = make(chan struct{}), map[string]*websocket.Conn{}
	defer reg.hangUp()
	// It is listed before it is accepted, so that it can be found as soon as it believes so.
	if !s.list(r.Context(), reg) {
		refuse(w, errOccupied)
		return
	}
	defer s.unlist(reg)
	conn, err := transport.AcceptWebsocket(w, r)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // the peer has gone
	conn.SetReadLimit(maxFrame)
	reg.conn = conn
	close(reg.ready)

	s.log.Info("executor connected", "environment", reg.environmentID, "key", reg.key.Fingerprint(), "from", r.RemoteAddr)
	defer s.log.Info("executor left", "environment", reg.environmentID)
	for {
		f, raw, err := readFrame(reg.ctx, conn)
		if err != nil {
			return
		}
		s.mu.Lock()
		client := reg.clients[f.stream]
		s.mu.Unlock()
		if client != nil && (pass(reg.ctx, client, raw, stallLimit) != nil || f.kind == resetFrame) {
			_ = client.CloseNow()
		}
	}
}

// list gives reg its environment id, unless an executor that still answers has
// it. Two live machines must not take turns at being one environment.
func (s *Server) list(ctx context.Context, reg *registration) bool {
	holder := s.executor(reg.environmentID)
	if holder != nil {
		if holder.await() && answersPing(context.WithoutCancel(ctx), holder.conn, 2*stallLimit) {
			return false
		}
		holder.hangUp()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.executors[reg.environmentID]; now != nil && now != holder {
		return false
	}
	s.executors[reg.environmentID] = reg
	return true
}

func (s *Server) unlist(reg *registration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.executors[reg.environmentID] == reg {
		delete(s.executors, reg.environmentID)
	}
}

// await reports whether the executor's connection came to be.
func (reg *registration) await() bool {
	select {
	case <-reg.ready:
		return true
	case <-reg.ctx.Done():
		return false
	}
}

func (s *Server) relayClient(w http.ResponseWriter, r *http.Request) {
	t, ok := s.redeem(r.URL.Query().Get("ticket"), clientURL)
	if !ok || !t.registration.await() {
		refuse(w, errBadTicket)
		return
	}
	reg := t.registration
	conn, err := transport.AcceptWebsocket(w, r)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // the peer has gone
	conn.SetReadLimit(maxFrame)

	opening, cancel := context.WithTimeout(reg.ctx, requestTimeout)
	f, raw, err := readFrame(opening, conn)
	cancel()
	if err != nil {
		return
	}
	stream := f.stream
	if err := s.claim(reg, stream, conn); err != nil {
		_ = pass(reg.ctx, conn, reset(stream, err.Error()).encode(), stallLimit)
		return
	}
	defer s.release(reg, stream)

	s.log.Info("client connected", "environment", reg.environmentID, "from", r.RemoteAddr)
	// The executor has longer than a client, since it may be waiting out a stream of its own.
	for err == nil && f.stream == stream && pass(reg.ctx, reg.conn, raw, 3*stallLimit) == nil {
		f, raw, err = readFrame(reg.ctx, conn)
	}
}

// claim makes a stream one client's, so that no other can write to it or read from it.
func (s *Server) claim(reg *registration, stream string, client *websocket.Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case reg.clients[stream] != nil:
		return errors.New("the stream id is in use")
	case len(reg.clients) >= maxStreams:
		return fmt.Errorf("the executor has reached its limit of %d clients", maxStreams)
	}
	reg.clients[stream] = client
	return nil
}

func (s *Server) release(reg *registration, stream string) {
	_ = pass(reg.ctx, reg.conn, reset(stream, "the client has left").encode(), 3*stallLimit)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(reg.clients, stream)
}

// pass writes a frame. A peer that does not take it within the limit is disconnected.
func pass(ctx context.Context, to *websocket.Conn, raw []byte, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return to.Write(ctx, websocket.MessageBinary, raw)
}
