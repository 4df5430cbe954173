package execserver

import (
	"context"
	"sync/atomic"
	"time"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/envs"
	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/rpc"
)

// minHeartbeat keeps a client from asking for a flood.
const minHeartbeat = 10 * time.Millisecond

// A connection is one client's link. Its session may outlive it.
type connection struct {
	server  *Server
	monitor *execproto.Monitor
	peer    *rpc.Conn
	ctx     context.Context // ends when the link is over
	cancel  context.CancelFunc

	session   atomic.Pointer[session] // set by "initialize"
	ready     atomic.Bool             // set by "initialized"
	heartbeat chan time.Duration      // the interval that the client asked for
	standing  standingQuestions
}

func newConnection(server *Server, t rpc.Transport) *connection {
	c := &connection{server: server, monitor: execproto.NewMonitor(t), heartbeat: make(chan time.Duration, 1)}
	c.ctx, c.cancel = context.WithCancel(server.ctx)
	c.peer = rpc.NewConn(c.monitor, rpc.Options{Dialect: rpc.ExecServer})
	c.standing.ctx, c.standing.peer = c.ctx, c.peer
	return c
}

func (c *connection) serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, c.cancel)()
	defer context.AfterFunc(c.ctx, func() { _ = c.monitor.Close() })()

	routes := &rpc.Routes{Admit: c.admit}
	rpc.Handle(routes, execproto.Initialize, c.initialize)
	rpc.Listen(routes, execproto.Initialized, c.initialized)
	rpc.Handle(routes, execproto.EnvironmentInfo, c.info)
	rpc.Handle(routes, execproto.EnvironmentStatus, c.status)
	rpc.HandleAsync(routes, execproto.EnvironmentSandbox, c.sandbox)
	rpc.HandleAsync(routes, execproto.EnvironmentTrySandbox, c.trySandbox)
	rpc.HandleAsync(routes, execproto.EnvironmentSecrets, c.secrets)
	rpc.Handle(routes, execproto.SessionClose, c.closeSession)
	c.serveProcesses(routes)
	c.serveTree(routes)
	c.serveMirrors(routes)
	defer c.serveFiles(routes)()
	defer c.serveStreams(routes)()
	c.peer.Start(routes)

	select {
	case interval := <-c.heartbeat:
		c.monitor.Watch(interval, func() bool { return c.beat(interval) })
	case <-c.monitor.Broken():
	}
	if session := c.session.Load(); session != nil {
		session.detach(c)
	}
	stopped := c.ctx.Err() != nil
	select {
	case <-c.peer.Done(): // after a clean end of input, it still sends the last replies
	case <-c.ctx.Done():
	}
	c.cancel()
	_ = c.peer.Close()
	if stopped {
		return nil
	}
	return c.peer.Wait()
}

// beat excuses a silent client if dropping it would end its work: it may only be suspended.
func (c *connection) beat(interval time.Duration) (excused bool) {
	ctx, cancel := context.WithTimeout(c.ctx, interval)
	defer cancel()
	_ = c.peer.Notify(ctx, execproto.SessionHeartbeat, execproto.Empty{})
	return c.server.options.Linger == 0
}

func (c *connection) admit(method string) error {
	switch {
	case c.ready.Load(), method == string(execproto.Initialize):
		return nil
	case c.session.Load() == nil:
		return badRequest("%q came before initialize", method)
	case method != execproto.Initialized:
		return badRequest("%q came before initialized", method)
	}
	return nil
}

func (c *connection) initialize(ctx context.Context, params execproto.InitializeParams) (result execproto.InitializeResult, err error) {
	if c.session.Load() != nil {
		return result, badRequest("the connection is initialized already")
	}
	info, err := c.info(ctx, execproto.Empty{})
	if err != nil {
		return result, err
	}
	session := c.server.session(params.ResumeSessionID)
	if session == nil || !session.attach(c) {
		return result, badRequest("unknown session id %q", params.ResumeSessionID)
	}
	c.session.Store(session)
	context.AfterFunc(c.ctx, func() { session.detach(c) }) // serve may be past looking
	if params.HeartbeatMs > 0 {
		c.heartbeat <- max(minHeartbeat, milliseconds(params.HeartbeatMs))
	}
	return execproto.InitializeResult{SessionID: session.id, Info: &info, LingerMs: new(c.server.options.Linger.Milliseconds())}, nil
}

func (c *connection) initialized(context.Context, execproto.Empty) error {
	c.ready.Store(true)
	return nil
}

func (c *connection) info(ctx context.Context, _ execproto.Empty) (execproto.Info, error) {
	info, err := c.server.local.Info(ctx)
	return execproto.NewInfo(info, append(fileCapabilities(),
		execproto.CanCloseSession, execproto.CanHeartbeat, execproto.CanProbeSandbox, execproto.CanGuardHome, execproto.CanFindSecrets,
		execproto.CanAcknowledge, execproto.CanCloseStdin, execproto.CanSizeTerminal, execproto.CanLogIn, execproto.CanTrySandbox,
		execproto.CanAskForDials, execproto.CanEndGracefully, execproto.CanNameSignal, execproto.CanAwaitTree, execproto.CanIndexTree, execproto.CanRecoverTree,
		execproto.CanStream, execproto.CanMirror, execproto.CanStand,
	)), err
}

func (*connection) status(context.Context, execproto.Empty) (execproto.Status, error) {
	return execproto.Status{Status: "ready"}, nil
}

func (c *connection) sandbox(ctx context.Context, params execproto.SandboxParams) (execproto.SandboxSupport, error) {
	support, err := c.server.local.Sandbox(ctx, params.Backend)
	return execproto.SandboxSupport(support), err
}

func (c *connection) trySandbox(ctx context.Context, params execproto.SandboxParams) (execproto.SandboxFindings, error) {
	findings, err := c.server.local.TrySandbox(ctx, params.Backend)
	return execproto.SandboxFindings{Findings: findings}, err
}

func (c *connection) secrets(ctx context.Context, params execproto.SecretsParams) (execproto.Secrets, error) {
	profile, err := execproto.DecodeIntent(params.Sandbox)
	if err != nil {
		return execproto.Secrets{}, badParams("%v", err)
	}
	search := envs.SecretSearch{Roots: params.Roots, Folders: min(params.Folders, envs.FullSearch)}
	values, err := c.server.local.Secrets(ctx, search, profile)
	if params.Standing && err == nil {
		c.standing.keep(params, values, func() any {
			values, _ := c.server.local.Secrets(c.ctx, search, profile) // a failure leaves some out, and so shows as a change
			return values
		})
	}
	return execproto.Secrets{Values: values}, err
}

func (c *connection) closeSession(context.Context, execproto.Empty) (execproto.Empty, error) {
	c.session.Load().close()
	return execproto.Empty{}, nil
}

// milliseconds reads a client's duration, up to a day.
func milliseconds(n int64) time.Duration {
	return time.Duration(min(max(n, 0), 24*time.Hour.Milliseconds())) * time.Millisecond
}

func badRequest(format string, args ...any) error {
	return jsonrpc2.Errorf(jsonrpc2.InvalidRequest, format, args...)
}

func badParams(format string, args ...any) error {
	return jsonrpc2.Errorf(jsonrpc2.InvalidParams, format, args...)
}
