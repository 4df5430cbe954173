package rpc

import (
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"
)

// MaxRunning is how many of a peer's requests may be unanswered at once.
const MaxRunning = 4096

// inbox is the part of a Conn that serves the peer.
type inbox struct {
	routes   *Routes
	work     context.Context // parent of every handler's context
	stopWork context.CancelFunc

	// replied is the last ordered request, for the reader to finish before it reads on.
	replied *request
	async   sync.WaitGroup

	mu      sync.Mutex
	running map[jsonrpc2.ID]*request // the async calls; guarded by mu
}

// A request is a message whose handler is running.
type request struct {
	conn   *Conn
	pooled context.Context // jsonrpc2's own, which must not outlive the handler
	id     jsonrpc2.ID
	cancel context.CancelFunc
	async  bool
	after  []func()
}

type requestKey struct{}

// Async lets later messages be handled while this handler goes on. Like
// AfterReply, it must be called by the handler's own goroutine.
func Async(ctx context.Context) {
	r, ok := ctx.Value(requestKey{}).(*request)
	if !ok || r.async || r.pooled == nil {
		return
	}
	r.async = true
	r.conn.async.Add(1)
	if r.id.IsValid() {
		r.conn.mu.Lock()
		r.conn.running[r.id] = r
		r.conn.mu.Unlock()
	}
	jsonrpc2.Async(r.pooled)
}

// AfterReply runs f once the handler's reply, or its error, has been queued,
// so that whatever f sends follows it. Without Async, the next message waits for f.
func AfterReply(ctx context.Context, f func()) {
	if r, ok := ctx.Value(requestKey{}).(*request); ok && r.pooled != nil {
		r.after = append(r.after, f)
		return
	}
	f()
}

// dispatch is the connection's one jsonrpc2.Handler.
func (c *Conn) dispatch(pooled context.Context, message *jsonrpc2.Request) (any, error) {
	method, isCall := strings.Clone(message.Method()), message.IsCall()
	r := &request{conn: c, pooled: pooled, id: message.ID()}
	ctx, cancel := context.WithCancel(context.WithValue(c.work, requestKey{}, r))
	r.cancel = cancel

	result, err := c.serve(ctx, method, isCall, message.Params())
	c.retire(r)
	switch {
	case err == nil:
		return result, nil
	case isCall:
		return nil, c.wireError(err)
	}
	c.options.Log.Warn("a notification failed", "method", method, "error", err)
	return nil, nil // an error would end the connection
}

func (c *Conn) serve(ctx context.Context, method string, isCall bool, params []byte) (_ jsonrpc2.RawMessage, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.logPanic(cause)
			err = jsonrpc2.Errorf(jsonrpc2.InternalError, "internal error in %s: %v", method, cause)
		}
	}()
	if cancel, member := c.options.Dialect.cancellation(); cancel != "" && method == cancel && !isCall {
		return nil, c.cancelRequest(params, member)
	}
	if c.routes.Admit != nil {
		if err := c.routes.Admit(method); err != nil {
			return nil, err
		}
	}
	handler := c.routes.handlers[method]
	switch {
	case handler == nil && isCall:
		return nil, jsonrpc2.Errorf(jsonrpc2.MethodNotFound, "unknown method %s", excerpt([]byte(method)))
	case handler == nil:
		if c.routes.Unrouted != nil {
			c.routes.Unrouted(method, params)
		}
		return nil, nil
	case isCall && c.overloaded():
		return nil, jsonrpc2.Errorf(jsonrpc2.InvalidRequest, "over the limit of %d unanswered requests", MaxRunning)
	}
	result, err := handler(ctx, params)
	if err != nil || !isCall {
		return nil, err
	}
	if result == nil {
		return jsonrpc2.RawMessage("null"), nil
	}
	return encodeWithin(result, "")
}

// retire arranges for what must follow the reply, which jsonrpc2 queues once dispatch returns.
func (c *Conn) retire(r *request) {
	pooled := r.pooled
	r.pooled = nil
	r.cancel()
	if !r.async {
		c.replied = r
		return
	}
	c.mu.Lock()
	delete(c.running, r.id)
	c.mu.Unlock()
	queued := pooled.Done()
	go func() {
		defer c.async.Done()
		<-queued
		r.finish()
	}()
}

func (r *request) finish() {
	defer func() {
		if cause := recover(); cause != nil {
			r.conn.logPanic(cause)
		}
	}()
	for _, f := range r.after {
		f()
	}
}

func (c *Conn) logPanic(cause any) {
	c.options.Log.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
}

func (c *Conn) overloaded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.running) >= MaxRunning
}

// wireError is the one place where an error gets its code.
func (c *Conn) wireError(err error) *jsonrpc2.Error {
	var mapped *jsonrpc2.Error
	if c.options.MapError != nil {
		mapped = c.options.MapError(err)
	}
	if mapped == nil && !errors.As(err, &mapped) {
		mapped = jsonrpc2.NewError(jsonrpc2.InternalError, err.Error())
		if errors.Is(err, context.Canceled) {
			mapped.Code = jsonrpc2.Code(protocol.LSPErrorCodesRequestCancelled)
		}
	}
	// The envelope's encoder passes bad text on, and the message may quote a huge input.
	message := mapped.Message[:min(len(mapped.Message), keptSize)]
	return &jsonrpc2.Error{Code: mapped.Code, Message: strings.ToValidUTF8(message, "\ufffd"), Data: mapped.Data}
}

func (c *Conn) cancelRequest(raw []byte, member string) error {
	var params map[string]jsontext.Value
	if err := Decode(raw, &params); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.running[parseID(params[member])]; r != nil {
		r.cancel()
	}
	return nil
}
