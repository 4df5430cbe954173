package server

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/server/buffer"
)

// An editor is the session.Editor at the other end of a connection.
type editor struct {
	conn *rpc.Conn
	log  *slog.Logger

	// These are set by initialize.
	buffers   *buffer.Store
	diagnoses bool
}

var notificationMethods = sync.OnceValue(func() map[reflect.Type]string {
	methods := map[reflect.Type]string{}
	for method, event := range wire.Notifications() {
		methods[reflect.TypeOf(event)] = method
	}
	return methods
})

func (e *editor) Notify(event thread.Event) {
	if e.buffers != nil {
		e.buffers.Observe(event)
	}
	method := notificationMethods()[reflect.TypeOf(event)]
	if err := e.conn.Notify(context.Background(), method, event); err != nil && !errors.Is(err, rpc.ErrClosed) {
		e.log.Error("could not notify the editor", "method", method, "error", err)
	}
}

func (e *editor) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	return rpc.Call(ctx, e.conn, wire.ApprovalRequest, approval)
}

func (e *editor) CallTool(ctx context.Context, call thread.DynamicCall) (thread.DynamicResult, error) {
	return rpc.Call(ctx, e.conn, wire.ToolCall, call)
}
