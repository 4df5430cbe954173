package remote

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/rpc"
)

// codexLinger is how long an executor that does not say keeps a session without a link.
const codexLinger = 80 * time.Second

// A remoteSession is what an executor keeps for us from one link to the next.
type remoteSession struct {
	remote *Machine
	id     string
	info   execproto.Info
	linger time.Duration

	ctx context.Context // ends with the session; its cause says why
	end context.CancelCauseFunc

	sandboxes sync.Map // of machine.SandboxSupport, by back end

	removed chan struct{} // holds a token when a process has closed

	mu        sync.Mutex                // guards the rest
	processes map[string]*remoteProcess // those that have not closed
	lastID    int
}

func newRemoteSession(r *Machine, hello execproto.InitializeResult) *remoteSession {
	s := &remoteSession{remote: r, id: hello.SessionID, info: *hello.Info, linger: codexLinger, processes: map[string]*remoteProcess{}}
	s.removed = make(chan struct{}, 1)
	if hello.LingerMs != nil {
		s.linger = time.Duration(*hello.LingerMs) * time.Millisecond
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *remoteSession) supports(capability string) bool { return s.info.Capabilities[capability] }

func (s *remoteSession) add(p *remoteProcess) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	p.id = strconv.Itoa(s.lastID)
	s.processes[p.id] = p
}

func (s *remoteSession) remove(p *remoteProcess) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.processes, p.id)
	poke(s.removed)
}

func (s *remoteSession) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.processes) > 0
}

func (s *remoteSession) process(id string) *remoteProcess {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.processes[id]
}

// await returns a link to this session, however long that takes.
func (s *remoteSession) await(ctx context.Context) (*link, error) {
	for s.ctx.Err() == nil {
		_, link, changed := s.remote.state()
		if link != nil && link.session == s {
			return link, nil
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
		case <-ctx.Done():
			if s.ctx.Err() == nil {
				return nil, ctx.Err()
			}
		}
	}
	return nil, s.lost()
}

// lost is the fate of whatever still ran when the session ended.
func (s *remoteSession) lost() error {
	cause := context.Cause(s.ctx)
	if errors.Is(cause, errClosed) {
		return cause
	}
	return s.remote.outcomeUnknown(cause)
}

// insist sends a request that does no harm twice, over link after link, until it is answered.
func insist[P, R any](ctx context.Context, s *remoteSession, method rpc.Method[P, R], params P) (result R, err error) {
	for {
		link, err := s.await(ctx)
		if err != nil {
			return result, err
		}
		if result, err = callOn(ctx, link, method, params); !errors.Is(err, rpc.ErrClosed) {
			return result, err
		}
		<-link.monitor.Broken()
	}
}

// leave ends the session's processes now, so that they do not wait to be reaped.
func (s *remoteSession) leave(l *link) {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.processes))
	s.mu.Unlock()
	s.end(errClosed)

	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	if s.supports(execproto.CanCloseSession) {
		_, _ = callOn(ctx, l, execproto.SessionClose, execproto.Empty{})
		return
	}
	var calls sync.WaitGroup
	for _, id := range ids {
		calls.Go(func() { _, _ = callOn(ctx, l, execproto.ProcessTerminate, execproto.ProcessRef{ProcessID: id}) })
	}
	calls.Wait()
}
