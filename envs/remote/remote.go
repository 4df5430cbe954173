// Package remote is the Environment of a machine behind an exec-server. The files
// named codex_* do with Codex's smaller protocol what ours does in one request.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

const (
	defaultTimeout   = 10 * time.Second
	defaultHeartbeat = 5 * time.Second

	// The pause between attempts to connect doubles up to a limit, which is low
	// while there is a session to get back to.
	firstPause        = 50 * time.Millisecond
	reconnectingPause = 2 * time.Second
	firstFailedPause  = 500 * time.Millisecond
	failedPause       = time.Minute
)

var errClosed = errors.New("the environment has been closed")

// Options say how a Machine is reached.
type Options struct {
	ID string
	// Dial's context bounds the dial only. If a launcher dies later, the
	// transport's read error should carry its stderr.
	Dial func(context.Context) (rpc.Transport, error)
	// WhenWanted leaves the machine idle until [Machine.Connect], or a call that needs it.
	WhenWanted bool
	// These default to 10 s, 10 s and 5 s.
	ConnectTimeout, InitializeTimeout, Heartbeat time.Duration
	// OnStatus hears of every change, in order. It must not call Close.
	OnStatus func(envs.Status)
}

// A Machine is the client of one exec-server. It keeps itself connected.
type Machine struct {
	options  Options
	files    fileSystem
	tree     tree
	homeLook homeLook
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	dialled  sync.Once
	stopped  chan struct{} // closed when run has returned
	wanted   chan struct{} // holds a token when a call has found no link

	session atomic.Pointer[remoteSession] // the latest, which may have ended

	mu      sync.Mutex // guards the rest
	status  envs.Status
	link    *link         // nil unless Ready
	changed chan struct{} // closed and replaced when those change
}

// Connect returns at once, and connects in the background.
func Connect(options Options) *Machine {
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, defaultTimeout)
	options.InitializeTimeout = cmp.Or(options.InitializeTimeout, defaultTimeout)
	options.Heartbeat = cmp.Or(options.Heartbeat, defaultHeartbeat)
	r := &Machine{
		options: options, status: envs.Status{State: thread.Idle},
		stopped: make(chan struct{}), wanted: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	r.files.remote, r.tree.remote = r, r
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if !options.WhenWanted {
		r.status.State = thread.Starting
		r.Connect()
	}
	return r
}

// Connect ends the idle state, and from then on keeps the machine connected.
func (r *Machine) Connect() {
	r.dialled.Do(func() {
		r.setState(envs.Status{State: thread.Starting}, nil)
		go r.run()
	})
}

// ID returns the id from Options.
func (r *Machine) ID() string { return r.options.ID }

// Status says how the connection stands.
func (r *Machine) Status() envs.Status {
	status, _, _ := r.state()
	return status
}

// Info waits for the connection, and describes the machine.
func (r *Machine) Info(ctx context.Context) (machine.Info, error) {
	link, err := r.await(ctx)
	if err != nil {
		return machine.Info{}, err
	}
	return link.session.info.Machine(), nil
}

// Sandbox says how the machine confines commands.
func (r *Machine) Sandbox(ctx context.Context, backend string) (machine.SandboxSupport, error) {
	link, err := r.await(ctx)
	if err != nil {
		return machine.SandboxSupport{}, err
	}
	session := link.session
	if !session.supports(execproto.CanProbeSandbox) {
		if backend != "" {
			return machine.SandboxSupport{Caveat: "this executor offers no choice of sandbox, so it cannot promise " + backend}, nil
		}
		return machine.SandboxSupport{Backend: sandbox.Foreign, Gap: "This executor takes nothing back, so a command can change your temporary files, or leave " +
			"a git hook or an editor's setting that your tools run outside the sandbox."}, nil
	}
	if known, ok := session.sandboxes.Load(backend); ok {
		return known.(machine.SandboxSupport), nil
	}
	support, err := query(ctx, r, execproto.EnvironmentSandbox, execproto.SandboxParams{Backend: backend})
	if err == nil {
		session.sandboxes.Store(backend, machine.SandboxSupport(support))
	}
	return machine.SandboxSupport(support), err
}

// Ping measures one round trip.
func (r *Machine) Ping(ctx context.Context) (time.Duration, error) {
	if _, err := r.await(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	_, err := query(ctx, r, execproto.EnvironmentStatus, execproto.Empty{})
	return time.Since(began), err
}

// Close ends the session and its processes. If the link is down, they are left
// for the executor to reap.
func (r *Machine) Close() error {
	r.cancel()
	r.dialled.Do(func() { go r.run() }) // which only notes that it is closed
	<-r.stopped
	return nil
}

// AwaitIdle returns once no process runs on the machine. The caller sees to it that none starts.
func (r *Machine) AwaitIdle() {
	session := r.session.Load()
	for session != nil && session.busy() {
		select {
		case <-session.removed:
		case <-session.ctx.Done():
			return
		}
	}
}

// run connects, and connects again whenever the link breaks, until Close.
func (r *Machine) run() {
	defer close(r.stopped)
	var session *remoteSession // the one to resume
	var brokeAt time.Time
	for pause := time.Duration(0); r.pause(pause); {
		link, err := r.connect(session)
		if link != nil {
			session = link.session
			r.session.Store(session)
			r.setState(envs.Status{State: thread.Ready}, link)
			began := time.Now()
			err = link.hold(r.ctx)
			// A link that breaks again and again is not hurried.
			if brokeAt = time.Now(); brokeAt.Sub(began) > time.Second {
				pause = 0
			}
		}
		if r.ctx.Err() != nil {
			break
		}
		// By the wall clock, since the executor's time runs on while we are suspended.
		if session != nil && time.Since(brokeAt.Round(0)) >= session.linger {
			session.end(err)
			session = nil
		}
		state, limit := thread.Unreachable, failedPause
		if session != nil || link != nil {
			state, limit = thread.Reconnecting, reconnectingPause
		}
		r.setState(envs.Status{State: state, Err: err}, nil)
		if pause = min(max(2*pause, firstPause), limit); state == thread.Unreachable {
			pause = max(pause, firstFailedPause)
		}
		pause = max(pause, retryAfter(err))
	}
	if session != nil {
		session.end(errClosed)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.storeLocked(envs.Status{State: thread.Unreachable, Err: errClosed}, nil)
}

// retryAfter is the pause that a failure asks for because only the user can mend it, or zero.
func retryAfter(err error) time.Duration {
	var slow interface{ RetryAfter() time.Duration }
	if errors.As(err, &slow) {
		return slow.RetryAfter()
	}
	return 0
}

// pause waits before an attempt to connect, and reports whether to make it.
// A long pause is cut short when somebody wants the machine.
func (r *Machine) pause(length time.Duration) bool {
	if length == 0 {
		return r.ctx.Err() == nil
	}
	length -= rand.N(length / 4) // so that clients of one server do not return in step
	short := min(length, reconnectingPause)
	select {
	case <-time.After(short):
	case <-r.ctx.Done():
	}
	select {
	case <-time.After(length - short):
	case <-r.wanted:
	case <-r.ctx.Done():
	}
	return r.ctx.Err() == nil
}

func (r *Machine) setState(status envs.Status, link *link) {
	r.mu.Lock()
	before := r.status
	r.storeLocked(status, link)
	r.mu.Unlock()
	if r.options.OnStatus != nil && (before.State != status.State || fmt.Sprint(before.Err) != fmt.Sprint(status.Err)) {
		r.options.OnStatus(status)
	}
}

func (r *Machine) storeLocked(status envs.Status, link *link) {
	r.status, r.link = status, link
	close(r.changed)
	r.changed = make(chan struct{})
}

// state returns the link only if it still works.
func (r *Machine) state() (_ envs.Status, _ *link, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.link != nil && r.link.broken() {
		return envs.Status{State: thread.Reconnecting, Err: r.link.cause()}, nil, r.changed
	}
	return r.status, r.link, r.changed
}

// await returns the link. It waits for the first attempt to connect, and for a
// broken link up to the connect time-out. On a failed machine it fails at once.
func (r *Machine) await(ctx context.Context) (*link, error) {
	r.Connect()
	var timeout <-chan time.Time
	for {
		status, link, changed := r.state()
		switch {
		case link != nil:
			return link, nil
		case status.State == thread.Unreachable || retryAfter(status.Err) > 0:
			poke(r.wanted)
			return nil, r.unreachable(status.Err)
		case status.State == thread.Reconnecting && timeout == nil:
			timeout = time.After(r.options.ConnectTimeout)
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, r.unreachable(status.Err)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *Machine) unreachable(cause error) error {
	return fmt.Errorf("%w %s: %w", envs.ErrUnreachable, r.ID(), cause)
}

// poke leaves a token in a channel with room for one.
func poke(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
