// Package client is an editor with no screen. It starts a sidecar as a child
// process and speaks the editor protocol over its stdio, as VS Code and Neovim do.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.lsp.dev/protocol"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/internal/wire"
)

// exitGrace is how long a sidecar has to end its commands before it is killed.
const exitGrace = 30 * time.Second

// Options say which sidecar to start and how to respond to it.
type Options struct {
	Program   string    // the agent-sidecar binary
	Workspace string    // an absolute path
	Env       []string  // nil inherits this process's
	Stderr    io.Writer // gets the log: only errors, unless Env sets AGENT_SIDECAR_LOG
	// ConnectLate has no machine dialled before a thread selects it.
	ConnectLate bool
	// Share and StayBehind are as in wire.ClientOptions.
	Share, StayBehind bool

	// Notified gets each notification, in order. The params are valid until it
	// returns, and the event is nil if the method is unknown.
	Notified func(method string, params []byte, event thread.Event)
	// Approve answers approval requests, several at once. Its context ends if
	// the request is withdrawn. Nil declines them all or, where other clients could answer, leaves them open.
	Approve func(context.Context, thread.Approval) thread.Answer
	// Questions means that Approve can put a thread.Question too.
	Questions bool
	// OwnTurnsOnly leaves open the approvals of any turn that Run has not started.
	OwnTurnsOnly bool
	// Routes may serve further requests of the sidecar's.
	Routes rpc.Routes
}

// An Editor is the client of one sidecar. It is safe for concurrent use.
type Editor struct {
	options   Options
	conn      *rpc.Conn
	transport rpc.Transport
	process   *os.Process
	exited    chan struct{}
	exitErr   error // set before exited is closed
	choices   thread.Choices
	stayed    atomic.Bool
	delivery  delivery
	stale     chan struct{} // closed once a thread has had to be resumed, which ends the waits for turns

	// starting is held while a turn is started, and guards started.
	starting sync.Mutex
	started  string

	mu       sync.Mutex
	outcomes map[string]chan thread.Outcome // by turn; guarded by mu
	buffers  map[machine.Path]*buffer       // guarded by mu
}

// Start starts a sidecar and completes the LSP handshake. It lives until Close.
func Start(ctx context.Context, options Options) (*Editor, error) {
	e := &Editor{
		options:  options,
		exited:   make(chan struct{}),
		stale:    make(chan struct{}),
		outcomes: map[string]chan thread.Outcome{},
		buffers:  map[machine.Path]*buffer{},
	}
	if err := e.spawn(); err != nil {
		return nil, fmt.Errorf("starting the sidecar: %w", err)
	}
	e.conn.Start(e.routes())
	if err := e.initialize(ctx); err != nil {
		err = e.explain(err)
		e.Kill()
		return nil, fmt.Errorf("starting the sidecar: %w", err)
	}
	return e, nil
}

func (e *Editor) spawn() error {
	cmd := exec.Command(e.options.Program, "serve", "--stdio")
	cmd.Dir, cmd.Env, cmd.Stderr = e.options.Workspace, e.options.Env, e.options.Stderr
	cmd.Env = append([]string{"AGENT_SIDECAR_LOG=error"}, cmd.Environ()...) // a later value wins
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}                    // Ctrl-C is for the editor to interpret
	cmd.WaitDelay = time.Second                                             // an orphan may hold its stderr

	// Wait would close a StdoutPipe with the last messages still in it.
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childStdout.Close()
	cmd.Stdout = childStdout
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return errors.Join(err, stdout.Close())
	}
	e.process = cmd.Process
	e.transport = rpc.Headers(stdout, stdin)
	e.conn = rpc.NewConn(e.transport, rpc.Options{})
	go func() {
		defer close(e.exited)
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			e.exitErr = err
		}
	}()
	return nil
}

func (e *Editor) routes() *rpc.Routes {
	routes := &e.options.Routes
	events, closeStale := wire.Notifications(), sync.OnceFunc(func() { close(e.stale) })
	routes.Unrouted = func(method string, params []byte) {
		event := decodeEvent(events[method], params)
		if changed, ok := event.(thread.FilesChanged); ok {
			e.reload(changed)
		}
		e.notified(method, params, event)
		if _, stale := event.(thread.Stale); stale {
			closeStale()
		}
		if completed, ok := event.(thread.TurnCompleted); ok {
			select {
			case e.outcome(completed.TurnID) <- completed.Outcome:
			default:
			}
		}
	}
	rpc.HandleAsync(routes, wire.ApprovalRequest, func(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
		e.delivery.awaitResume()
		if e.options.OwnTurnsOnly && !e.hasStarted(approval.TurnID) || e.options.Approve == nil && (e.options.Share || e.options.StayBehind) {
			<-ctx.Done()
			return thread.Answer{}, ctx.Err()
		} else if e.options.Approve == nil {
			return thread.Answer{Decision: thread.Decline}, nil
		}
		return e.options.Approve(ctx, approval), nil
	})
	if !routes.Has(protocol.MethodWorkspaceApplyEdit) {
		rpc.Handle(routes, protocol.MethodWorkspaceApplyEdit, e.applyEdit)
	}
	return routes
}

// decodeEvent returns params as a value of zero's type, or nil.
func decodeEvent(zero thread.Event, params []byte) thread.Event {
	if zero == nil {
		return nil
	}
	event := reflect.New(reflect.TypeOf(zero))
	if rpc.Decode(params, event.Interface()) != nil {
		return nil
	}
	return event.Elem().Interface().(thread.Event)
}

func (e *Editor) initialize(ctx context.Context) error {
	type object = map[string]any
	var result struct {
		Capabilities struct {
			Experimental wire.ServerExtension `json:"experimental"`
		} `json:"capabilities"`
	}
	workspace := e.options.Workspace
	err := e.conn.Call(ctx, protocol.MethodInitialize, object{
		"processId":        os.Getpid(),
		"clientInfo":       object{"name": "headless", "version": version.Version},
		"rootUri":          machine.Path(workspace),
		"workspaceFolders": []object{{"uri": machine.Path(workspace), "name": filepath.Base(workspace)}},
		"capabilities": object{
			"workspace": object{"applyEdit": true, "workspaceEdit": object{"documentChanges": true}},
		},
		"initializationOptions": wire.ClientOptions{
			Diagnostics: e.options.Routes.Has(string(wire.DiagnosticsRead)), ConnectLate: e.options.ConnectLate,
			Questions: e.options.Questions, Share: e.options.Share, StayBehind: e.options.StayBehind,
		},
	}, &result)
	if err != nil {
		return err
	}
	e.choices = result.Capabilities.Experimental.Choices
	return e.conn.Notify(ctx, protocol.MethodInitialized, wire.Empty{})
}

// Conn is the connection to the sidecar, for any request of the protocol.
func (e *Editor) Conn() *rpc.Conn { return e.conn }

// Choices are what to offer for a thread's mode and permissions.
func (e *Editor) Choices() thread.Choices { return e.choices }

// Pid is the sidecar's process id.
func (e *Editor) Pid() int { return e.process.Pid }

// RunTurn starts a turn and waits for its end. If ctx ends first, it
// interrupts the turn and goes on waiting. An error means that the turn did
// not start, or that the sidecar has gone.
func (e *Editor) RunTurn(ctx context.Context, params wire.TurnStartParams) (thread.Outcome, error) {
	return Run(ctx, e, wire.TurnStart, params.ThreadID, params)
}

// RetryTurn is RunTurn for a turn that takes up a failed one.
func (e *Editor) RetryTurn(ctx context.Context, params wire.TurnRetryParams) (thread.Outcome, error) {
	return Run(ctx, e, wire.TurnRetry, params.ThreadID, params)
}

// Run is RunTurn for any request that starts a turn.
func Run[P any](ctx context.Context, e *Editor, method wire.Request[P, wire.TurnResult], threadID string, params P) (thread.Outcome, error) {
	if err := ctx.Err(); err != nil {
		return thread.Outcome{}, err
	}
	lasting := context.WithoutCancel(ctx)
	e.starting.Lock()
	turn, err := rpc.Call(lasting, e.conn, method, params)
	e.started = turn.TurnID
	e.starting.Unlock()
	if err != nil {
		return thread.Outcome{}, e.explain(err)
	}
	watchdog := time.AfterFunc(math.MaxInt64, e.Kill)
	defer watchdog.Stop()
	defer context.AfterFunc(ctx, func() {
		watchdog.Reset(exitGrace)
		_, _ = rpc.Call(lasting, e.conn, wire.TurnInterrupt, wire.ThreadParams{ThreadID: threadID})
	})()
	return e.AwaitTurn(lasting, turn.TurnID)
}

// AwaitTurn waits for the end of a turn in a thread that this editor follows.
func (e *Editor) AwaitTurn(ctx context.Context, turnID string) (thread.Outcome, error) {
	var err error
	ended := e.outcome(turnID)
	select {
	case outcome := <-ended:
		return outcome, nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-e.stale:
		err = errors.New("the sidecar that ran the turn has gone")
	case <-e.conn.Done():
		err = rpc.ErrClosed
	}
	if len(ended) > 0 {
		return <-ended, nil
	}
	return thread.Outcome{}, e.explain(err)
}

func (e *Editor) hasStarted(turnID string) bool {
	e.starting.Lock()
	defer e.starting.Unlock()
	return turnID == e.started
}

func (e *Editor) outcome(turnID string) chan thread.Outcome {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.outcomes[turnID] == nil {
		e.outcomes[turnID] = make(chan thread.Outcome, 1)
	}
	return e.outcomes[turnID]
}

// explain replaces the loss of the connection with its cause.
func (e *Editor) explain(err error) error {
	if !errors.Is(err, rpc.ErrClosed) {
		return err
	}
	if exit := e.Close(); exit != nil {
		return exit
	}
	return errors.New("the sidecar exited unasked")
}

// Close shuts the sidecar down and, unless that stays behind, waits for it. It reports an exit status other than 0.
func (e *Editor) Close() error {
	defer time.AfterFunc(exitGrace, e.Kill).Stop()
	var farewell wire.Farewell
	if ctx := context.Background(); e.conn.Call(ctx, protocol.MethodShutdown, nil, &farewell) == nil {
		e.stayed.Store(farewell.StaysBehind)
		_ = e.conn.Notify(ctx, protocol.MethodExit, nil)
	}
	if _ = e.conn.Close(); e.Stayed() {
		return nil
	}
	<-e.exited
	if e.exitErr != nil {
		return fmt.Errorf("the sidecar ended: %w", e.exitErr)
	}
	return nil
}

// Abandon closes the sidecar's pipes, as the death of an editor would. Close then waits for nothing.
func (e *Editor) Abandon() {
	e.stayed.Store(true)
	_ = e.transport.Close() // before the connection, which would let a handler answer
	_ = e.conn.Close()
}

// Stayed reports whether the sidecar has stayed behind after Close.
func (e *Editor) Stayed() bool { return e.stayed.Load() }

// Exited is closed once the sidecar's process has ended.
func (e *Editor) Exited() <-chan struct{} { return e.exited }

// Kill ends the sidecar with SIGKILL and waits for it.
func (e *Editor) Kill() {
	_ = e.process.Kill()
	<-e.exited
	_ = e.conn.Close()
}
