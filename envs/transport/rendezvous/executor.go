package rendezvous

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/coder/websocket"

	"agent-sidecar/envs/transport/rendezvous/noise"
)

const (
	// maxStreams is how many clients one executor has at a time.
	maxStreams = 256
	// queuedFrames bounds each queue.
	queuedFrames = 16
	// stallLimit is how long one stream that has stopped reading may hold up the
	// others on its websocket. The protocol has no windows to do better with.
	stallLimit = 10 * time.Second
)

// RunNoise registers under the identity and serves every client that the
// registry vouches for, each over a channel of its own, until ctx ends.
func (e *Executor) RunNoise(ctx context.Context, identity *noise.Identity) error {
	return e.stayConnected(ctx, func() (*websocket.Conn, func() error, error) {
		intro, err := e.introduce(ctx, "register", registerRequest{securityProfile, identity.Public()})
		if err != nil {
			return nil, nil, err
		}
		conn, err := e.dial(ctx, intro.URL, nil)
		m := &mux{
			executor: e, identity: identity, registrationID: intro.RegistrationID,
			outbox: make(chan []byte, queuedFrames), streams: map[string]*stream{},
		}
		return conn, func() error { return m.run(ctx, conn) }, err
	})
}

// A mux shares one websocket among the streams of one registration.
type mux struct {
	executor       *Executor
	identity       *noise.Identity
	registrationID string
	outbox         chan []byte
	workers        sync.WaitGroup

	mu      sync.Mutex // guards streams
	streams map[string]*stream
}

func (m *mux) run(ctx context.Context, conn *websocket.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer m.workers.Wait()
	defer cancel()
	m.workers.Go(func() {
		defer cancel()
		for err := error(nil); err == nil; {
			select {
			case raw := <-m.outbox:
				err = conn.Write(ctx, websocket.MessageBinary, raw)
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		// One client's bad frame must not cost the others their connection.
		switch f, _, err := readFrame(ctx, conn); {
		case err == nil:
			m.deliver(ctx, f)
		case !errors.Is(err, errBadFrame):
			return err
		}
	}
}

func (m *mux) deliver(ctx context.Context, f frame) {
	m.mu.Lock()
	s := m.streams[f.stream]
	if s == nil && f.kind == handshakeFrame && len(m.streams) < maxStreams {
		s = m.openLocked(ctx, f.stream)
	}
	m.mu.Unlock()

	if s != nil {
		select {
		case s.inbox <- f:
		case <-s.ctx.Done():
		case <-time.After(stallLimit):
			s.cancel()
		}
	} else if f.kind == handshakeFrame || f.kind == dataFrame {
		select {
		case m.outbox <- reset(f.stream, "the executor has no such stream, or no room for one").encode():
		default: // a courtesy, not worth blocking the reader for
		}
	}
}

func (m *mux) openLocked(ctx context.Context, id string) *stream {
	s := &stream{id: id, inbox: make(chan frame, queuedFrames), outbox: m.outbox}
	s.ctx, s.cancel = context.WithCancel(ctx)
	m.streams[id] = s
	m.workers.Go(func() {
		reason := "the executor closed the stream"
		if ciphers, err := m.respond(s); err != nil {
			reason = "the executor refused the handshake"
		} else {
			m.executor.Serve(newChannel(s, id, ciphers))
		}
		s.cancel()
		select {
		case m.outbox <- reset(id, reason).encode():
		case <-ctx.Done():
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.streams, id)
	})
	return s
}

// respond answers a handshake, once the registry has vouched for the key that made it.
func (m *mux) respond(s *stream) (noise.Channel, error) {
	first, err := expect(s, handshakeFrame)
	if err != nil {
		return noise.Channel{}, err
	}
	responder, err := noise.Respond(m.identity, prologue(m.executor.EnvironmentID, m.registrationID, s.id), first.payload)
	if err != nil {
		return noise.Channel{}, err
	}
	var verdict validateReply
	if err := m.executor.post(s.ctx, "validate", validateRequest{m.registrationID, responder.Peer, string(responder.Payload)}, &verdict); err != nil {
		return noise.Channel{}, err
	}
	if !verdict.Valid {
		return noise.Channel{}, errors.New("the registry does not vouch for the client")
	}
	ciphers, answer, err := responder.Finish()
	if err != nil {
		return noise.Channel{}, err
	}
	return ciphers, s.send(frame{stream: s.id, kind: handshakeFrame, payload: answer})
}

// A stream is the executor's wire to one client.
type stream struct {
	id     string
	ctx    context.Context
	cancel context.CancelFunc
	inbox  chan frame
	outbox chan<- []byte
}

func (s *stream) send(f frame) error {
	select {
	case s.outbox <- f.encode():
		return nil
	case <-s.ctx.Done():
		return net.ErrClosed
	}
}

func (s *stream) receive() (frame, error) {
	select {
	case f := <-s.inbox:
		return f, nil
	case <-s.ctx.Done():
		return frame{}, net.ErrClosed
	}
}

func (s *stream) Close() error {
	s.cancel()
	return nil
}
