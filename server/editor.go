package server

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/buffer"
	"agent-sidecar/session"
	"agent-sidecar/session/gate"
)

// An editor is the client at the other end of a connection.
type editor struct {
	conn *rpc.Conn
	log  *slog.Logger

	// These are set by initialize.
	buffers   *buffer.Store
	diagnoses bool
	questions bool
	// leaving is set by shutdown. Whatever an editor answers as it closes its dialogs is not the user's word.
	leaving atomic.Bool
}

var notificationMethods = sync.OnceValue(func() map[reflect.Type]string {
	methods := map[reflect.Type]string{}
	for method, event := range wire.Notifications() {
		methods[reflect.TypeOf(event)] = method
	}
	return methods
})

func (e *editor) client() session.Client {
	client := session.Client{Notify: e.Notify, Asker: e, Questions: e.questions, CallTool: e.callTool, OverlayBuffers: e.buffers.Over}
	if e.diagnoses {
		client.Diagnostics = e.diagnostics
	}
	return client
}

func (e *editor) Notify(event thread.Event) {
	if e.buffers != nil {
		e.buffers.Observe(event)
	}
	e.send(event)
}

func (e *editor) send(event thread.Event) {
	method := notificationMethods()[reflect.TypeOf(event)]
	if err := e.conn.Notify(context.Background(), method, event); err != nil && !errors.Is(err, rpc.ErrClosed) {
		e.log.Error("could not notify the editor", "method", method, "error", err)
	}
}

func (e *editor) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	answer, err := rpc.Call(ctx, e.conn, wire.ApprovalRequest, approval)
	if errors.Is(err, rpc.ErrClosed) || e.leaving.Load() {
		err = gate.ErrClientGone
	}
	return answer, err
}

func (e *editor) callTool(ctx context.Context, call thread.DynamicCall) (thread.DynamicResult, error) {
	result, err := rpc.Call(ctx, e.conn, wire.ToolCall, call)
	if refusal, ok := errors.AsType[*jsonrpc2.Error](err); ok && refusal.Code == jsonrpc2.MethodNotFound {
		err = session.ErrRunsNoTools
	}
	return result, err
}
