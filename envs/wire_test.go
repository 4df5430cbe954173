package envs_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execserver"
	"agent-sidecar/envs/remote"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
)

type dialFunc = func(context.Context) (rpc.Transport, error)

// listen serves an exec-server on a Unix socket until the test ends.
func listen(t testing.TB, options execserver.Options) dialFunc {
	path := testrig.Dir(t, nil) + "/socket"
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	server := execserver.New(options)
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { _ = server.Serve(context.Background(), rpc.Lines(conn, conn)) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, errors.Join(listener.Close(), server.Close()))
		serving.Wait()
	})
	return func(ctx context.Context) (rpc.Transport, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err != nil {
			return nil, err
		}
		return rpc.Lines(conn, conn), nil
	}
}

var errNoRoute = errors.New("ssh: no route to host")

// A wire lies between a remote Environment and its executor, and fails on demand.
type wire struct {
	far      dialFunc
	options  remote.Options
	statuses chan envs.Status

	mu      sync.Mutex
	down    bool
	current *strand
	cutOn   []byte // cuts the link in place of passing on the next message that has this in it
}

// A strand is one connection over a wire.
type strand struct {
	rpc.Transport
	wire   *wire
	silent bool // swallows everything, as a link whose far end has vanished; guarded by wire.mu
}

func newWire(far dialFunc) *wire { return &wire{far: far, statuses: make(chan envs.Status, 1000)} }

func (w *wire) connect(t testing.TB) *remote.Machine {
	options := w.options
	options.ID, options.Dial = "devbox", w.dial
	options.InitializeTimeout = testrig.Patience
	if options.ConnectTimeout == 0 {
		options.ConnectTimeout = testrig.Patience
	}
	options.OnStatus = func(status envs.Status) { w.statuses <- status }
	box := remote.Connect(options)
	t.Cleanup(func() { require.NoError(t, box.Close()) })
	return box
}

// await returns the next status that has that state.
func (w *wire) await(t *testing.T, state thread.Connection) envs.Status {
	t.Helper()
	for ctx := testrig.Context(t); ; {
		select {
		case status := <-w.statuses:
			if status.State == state {
				return status
			}
		case <-ctx.Done():
			require.FailNow(t, "the environment never became "+string(state))
		}
	}
}

func (w *wire) dial(ctx context.Context) (rpc.Transport, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return nil, errNoRoute
	}
	transport, err := w.far(ctx)
	if err != nil {
		return nil, err
	}
	w.current = &strand{Transport: transport, wire: w}
	return w.current, nil
}

func (w *wire) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *wire) cut()              { w.with(func() { _ = w.current.Close() }) }
func (w *wire) cutAt(text string) { w.with(func() { w.cutOn = []byte(text) }) }
func (w *wire) silence()          { w.with(func() { w.current.silent = true }) }
func (w *wire) restore()          { w.with(func() { w.down = false }) }

func (w *wire) takeDown() {
	w.with(func() {
		if w.down = true; w.current != nil {
			_ = w.current.Close()
		}
	})
}

func (s *strand) passes(message []byte) (passes bool) {
	s.wire.with(func() {
		if s.wire.cutOn != nil && bytes.Contains(message, s.wire.cutOn) {
			s.wire.cutOn, s.silent = nil, true
			_ = s.Close()
		}
		passes = !s.silent
	})
	return passes
}

func (s *strand) ReadMessage() ([]byte, error) {
	for {
		if message, err := s.Transport.ReadMessage(); err != nil || s.passes(message) {
			return message, err
		}
	}
}

func (s *strand) WriteMessages(messages ...[]byte) error {
	for _, message := range messages {
		if s.passes(message) {
			if err := s.Transport.WriteMessages(message); err != nil {
				return err
			}
		}
	}
	return nil
}
