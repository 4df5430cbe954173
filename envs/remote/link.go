package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/mux"
	"agent-sidecar/internal/rpc"
)

const (
	// farewell bounds the wait for an executor to hear that we are leaving.
	farewell = 2 * time.Second
	// busyBeats is how many heartbeats an executor that serves one request at a time may spend on one.
	busyBeats = 24
)

var errHungUp = errors.New("the executor closed the connection")

// A link is one connection to an executor.
type link struct {
	monitor   *execproto.Monitor
	conn      *rpc.Conn
	streams   *mux.Link
	heartbeat time.Duration
	calls     atomic.Int32 // under way
	outdated  atomic.Int64 // how often the answers to standing questions have lapsed
	pace      pace

	session *remoteSession // set by the handshake
	// listener is session, for the reader, which starts before the handshake.
	listener atomic.Pointer[remoteSession]
}

// connect dials, and resumes the session. If that is nil or has ended over there, it opens another.
func (r *Machine) connect(resume *remoteSession) (*link, error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.options.ConnectTimeout)
	defer cancel()
	transport, err := r.options.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{monitor: execproto.NewMonitor(transport), heartbeat: r.options.Heartbeat}
	l.conn = rpc.NewConn(l.monitor, rpc.Options{Dialect: rpc.ExecServer})
	l.streams = execproto.NewStreams(l.conn, nil)
	l.conn.Start(l.routes())

	ctx, cancel = context.WithTimeout(r.ctx, r.options.InitializeTimeout)
	defer cancel()
	switch err = l.handshake(ctx, r, resume); {
	case err == nil:
		return l, nil
	case errors.Is(err, rpc.ErrClosed):
		err = l.cause()
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the executor did not answer within %v", r.options.InitializeTimeout)
		if launcher, ok := transport.(interface{ Explain(error) error }); ok {
			err = launcher.Explain(err)
		}
	}
	l.close()
	return nil, err
}

func (l *link) routes() *rpc.Routes {
	routes := &rpc.Routes{Frames: l.streams.Receive}
	for _, method := range []string{execproto.ProcessOutput, execproto.ProcessDial, execproto.ProcessExited, execproto.ProcessClosed} {
		rpc.Listen(routes, method, func(ctx context.Context, event execproto.Event) error {
			if p := l.listener.Load().process(event.ProcessID); p != nil {
				p.receive(ctx, method, event)
			}
			return nil
		})
	}
	rpc.Listen(routes, execproto.SessionOutdated, func(context.Context, execproto.Empty) error {
		l.outdated.Add(1)
		return nil
	})
	return routes
}

func (l *link) handshake(ctx context.Context, r *Machine, resume *remoteSession) error {
	params := execproto.InitializeParams{ClientName: "agent-sidecar", HeartbeatMs: l.heartbeat.Milliseconds()}
	if resume != nil && resume.ctx.Err() == nil {
		params.ResumeSessionID = resume.id
	}
	hello, err := callOn(ctx, l, execproto.Initialize, params)
	if refusal, ok := errors.AsType[*jsonrpc2.Error](err); ok && refusal.Code == jsonrpc2.InvalidRequest && params.ResumeSessionID != "" {
		resume.end(errors.New("the executor no longer has the session"))
		return l.handshake(ctx, r, nil)
	}
	if err != nil {
		return err
	}
	resumed := params.ResumeSessionID != "" && hello.SessionID == resume.id
	if resumed {
		l.session = resume
		l.listener.Store(resume)
	}
	if err := l.conn.Notify(ctx, execproto.Initialized, execproto.Empty{}); err != nil || resumed {
		return err
	}
	if resume != nil {
		resume.end(errors.New("the executor opened another session"))
	}
	if hello.Info == nil {
		hello.Info = new(execproto.Info)
		if *hello.Info, err = rpc.Call(ctx, l.conn, execproto.EnvironmentInfo, execproto.Empty{}); err != nil {
			return err
		}
	}
	if hello.Info.Shell.Path == "" {
		return errors.New("what answered is not an executor: it names no shell")
	}
	l.session = newRemoteSession(r, hello)
	l.listener.Store(l.session)
	return nil
}

// hold watches the link until it breaks or ctx ends, and returns why it is over.
func (l *link) hold(ctx context.Context) error {
	var beats sync.WaitGroup
	beats.Go(func() { l.ping(ctx) }) // the handshake is a poor measure, as it includes the executor's start
	beats.Go(func() {
		busy := 0
		l.monitor.Watch(l.heartbeat, func() (excused bool) {
			beats.Go(l.beat)
			if busy++; l.calls.Load() == 0 {
				busy = 0
			}
			return !l.session.supports(execproto.CanHeartbeat) && 0 < busy && busy <= busyBeats
		})
	})
	select {
	case <-l.monitor.Broken():
	case <-ctx.Done():
		l.session.leave(l)
	}
	l.close()
	beats.Wait()
	return l.cause()
}

func (l *link) beat() {
	ctx, cancel := context.WithTimeout(context.Background(), l.heartbeat)
	defer cancel()
	if l.session.supports(execproto.CanHeartbeat) {
		_ = l.conn.Notify(ctx, execproto.SessionHeartbeat, execproto.Empty{})
	} else {
		_, _ = rpc.Call(ctx, l.conn, execproto.EnvironmentStatus, execproto.Empty{})
	}
}

func callOn[P, R any](ctx context.Context, l *link, method rpc.Method[P, R], params P) (R, error) {
	l.calls.Add(1)
	defer l.calls.Add(-1)
	began := time.Now()
	result, err := rpc.Call(ctx, l.conn, method, params)
	if err == nil {
		l.pace.observe(time.Since(began))
	}
	return result, err
}

func (l *link) close() {
	_ = l.monitor.Close()
	_ = l.conn.Close()
	l.streams.Close(fmt.Errorf("%w: %w", envs.ErrLinkBroken, l.cause()))
}

func (l *link) broken() bool {
	select {
	case <-l.monitor.Broken():
		return true
	default:
		return false
	}
}

// cause waits until the link is broken, and says why.
func (l *link) cause() error {
	cause := l.monitor.Cause()
	// As a rule only the words: to a caller of Next, io.EOF would mean a clean end.
	problem, remedy := envs.SplitRemedy(cause)
	switch {
	case cause == io.EOF: //nolint:errorlint // a wrapped one says more
		return errHungUp
	case l.listener.Load() != nil: // it has worked, so there may be nothing to mend
		remedy = ""
	case retryAfter(cause) > 0:
		return cause
	}
	return envs.WithRemedy(errors.New(problem), remedy)
}
