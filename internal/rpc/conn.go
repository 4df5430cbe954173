package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"
)

// ErrClosed is the cause when a message cannot be sent or answered because the connection has ended.
var ErrClosed = errors.New("the connection is closed")

// grace bounds each wait of an ending connection: for its handlers to reply,
// and for the peer to take what is queued.
const grace = 3 * time.Second

// A Dialect is a flavour of JSON-RPC.
type Dialect int

const (
	// LSP answers unparsable input with a null id and -32700, and has $/cancelRequest.
	LSP Dialect = iota
	// ExecServer is Codex's: "jsonrpc" may be left out, and unparsable input gets id -1 and -32600.
	ExecServer
	// ACP is LSP, except that it has $/cancel_request.
	ACP
)

// cancellation returns the notification that withdraws a request, if there is one, and its member for the id.
func (d Dialect) cancellation() (method, member string) {
	switch d {
	case LSP:
		return protocol.MethodCancelRequest, "id"
	case ACP:
		return "$/cancel_request", "requestId"
	}
	return "", ""
}

// Options adapt a Conn to its protocol.
type Options struct {
	Dialect Dialect
	// MapError gives the wire form of a handler's error, or nil for the default:
	// a *jsonrpc2.Error as it is, cancellation as -32800, all else as -32603.
	MapError func(error) *jsonrpc2.Error
	// Log hears of panics, failed notifications and bad input. Nil is slog's default.
	Log *slog.Logger
}

// A Conn is one end of a JSON-RPC connection. Its methods may be called from
// any goroutine. Messages leave in the order in which they were queued.
//
// When the peer's input ends, running handlers are cancelled, their replies
// are sent, and the Conn closes itself.
type Conn struct {
	options   Options
	transport Transport
	peer      jsonrpc2.Conn
	outbox    *outbox
	written   chan struct{} // closed when the writer has stopped
	inbox

	open  context.Context // ends when calls can no longer be answered
	abort context.CancelFunc

	ending sync.Once
	done   chan struct{}
	err    error // set before done is closed
}

// NewConn returns a connection over t, which it will close. Nothing is read before Start.
func NewConn(t Transport, options Options) *Conn {
	if options.Log == nil {
		options.Log = slog.Default()
	}
	c := &Conn{options: options, transport: t, outbox: newOutbox(), written: make(chan struct{}), done: make(chan struct{})}
	c.open, c.abort = context.WithCancel(context.Background())
	c.work, c.stopWork = context.WithCancel(c.open)
	c.running = map[jsonrpc2.ID]*request{}
	c.peer = jsonrpc2.NewConn(&stream{conn: c}, jsonrpc2.WithCodec(codec{}))
	go func() {
		err := c.outbox.drain(t)
		close(c.written)
		if err != nil {
			c.abort()
			c.end(err)
		}
	}()
	return c
}

// Start begins to serve the peer from routes, which must not change afterwards.
func (c *Conn) Start(routes *Routes) {
	c.routes = routes
	c.peer.Go(context.Background(), c.dispatch)
}

// Done is closed once the transport is.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Wait waits for Done. It returns nil after Close or a clean end of input, and else what broke the connection.
func (c *Conn) Wait() error {
	<-c.done
	return c.err
}

// Close cancels calls and handlers, sends what is queued and closes the
// transport. It does not wait for handlers, so one of them may call it.
func (c *Conn) Close() error {
	c.abort()
	c.end(nil)
	return nil
}

func (c *Conn) end(cause error) {
	c.ending.Do(func() {
		c.outbox.close()
		awaitBriefly(c.written)
		_ = c.transport.Close()
		if !errors.Is(cause, io.EOF) {
			c.err = cause
		}
		close(c.done)
	})
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(grace):
	}
}

// Call sends a request and waits for its result. A refusal is a
// *jsonrpc2.Error. A handler must use Async before it calls its own peer.
func Call[P, R any](ctx context.Context, c *Conn, method Method[P, R], params P) (R, error) {
	var result R
	err := c.Call(ctx, string(method), params, &result)
	return result, err
}

// Call is the untyped form of the function Call. A nil result is discarded.
func (c *Conn) Call(ctx context.Context, method string, params, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	raw, err := encodeWithin(params, method)
	if err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()

	id, err := c.peer.Call(waiting, method, raw, result)
	switch {
	case err == nil || errors.As(err, new(*jsonrpc2.Error)):
		return err
	case ctx.Err() != nil:
		c.withdraw(ctx, id)
		return ctx.Err()
	case errors.Is(err, ErrClosed):
		return err
	case c.open.Err() != nil || errors.Is(err, jsonrpc2.ErrClientClosing) || errors.Is(err, jsonrpc2.ErrServerClosing):
		return ErrClosed
	}
	return fmt.Errorf("%s: %w", method, err)
}

// withdraw tells the peer that a call's ctx has ended, unless the peer is too far behind to hear.
func (c *Conn) withdraw(ctx context.Context, id jsonrpc2.ID) {
	if method, member := c.options.Dialect.cancellation(); method != "" {
		number, _ := id.Number()
		_ = c.outbox.put(ctx, replyRoom, func(out []byte) []byte {
			return jsonrpc2.AppendNotification(out, method, fmt.Appendf(nil, `{%q:%d}`, member, number))
		})
	}
}

// Prod queues a request without params, only so that the peer says something.
// Its answer is dropped, and so is the request if the peer is far behind.
func (c *Conn) Prod(method string) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = c.outbox.put(ctx, replyRoom, func(out []byte) []byte {
		return fmt.Appendf(out, `{"jsonrpc":"2.0","id":"prod","method":%q,"params":{}}`, method)
	})
}

// Notify queues a notification. While the peer is behind, it waits until ctx ends.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	raw, err := encodeWithin(params, method)
	if err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return c.NotifyRaw(ctx, method, raw)
}

// NotifyRaw is Notify for params that are JSON already. It copies them and allocates nothing.
func (c *Conn) NotifyRaw(ctx context.Context, method string, params []byte) error {
	return c.outbox.put(ctx, notificationRoom, func(out []byte) []byte {
		return jsonrpc2.AppendNotification(out, method, params)
	})
}
