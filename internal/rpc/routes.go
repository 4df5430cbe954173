package rpc

import (
	"context"

	"go.lsp.dev/jsonrpc2"
)

// A Method names a request whose params are a P and whose result is an R.
type Method[P, R any] string

// A Handler serves one method. Its params are valid until it returns or calls Async.
type Handler func(ctx context.Context, params []byte) (result any, err error)

// Routes is a table of methods. The zero value has none.
//
// Handlers run one at a time, in the order in which messages came, unless they
// call Async. Their context ends when they return, when the peer cancels, or
// when its input ends. A panic costs one request.
type Routes struct {
	// Admit, if set, may refuse a message before it is routed, as before "initialize".
	Admit func(method string) error
	// Unrouted, if set, gets the notifications that have no handler; else they are dropped.
	// Its params are valid until it returns.
	Unrouted func(method string, params []byte)
	// Frames, if set, gets the body of each binary frame, in order with the other messages.
	// The body is valid until it returns. An error ends the connection.
	Frames func(body []byte) error

	handlers map[string]Handler
}

// Raw routes a request or notification to a handler that decodes for itself.
func (r *Routes) Raw(method string, handler Handler) {
	if r.handlers == nil {
		r.handlers = map[string]Handler{}
	}
	r.handlers[method] = handler
}

// Has reports whether the method has a handler.
func (r *Routes) Has(method string) bool { return r.handlers[method] != nil }

// Handle routes a request. Params that do not decode are refused with -32602.
func Handle[P, R any](r *Routes, method Method[P, R], handler func(context.Context, P) (R, error)) {
	r.Raw(string(method), func(ctx context.Context, raw []byte) (any, error) {
		var params P
		if err := Decode(raw, &params); err != nil {
			return nil, jsonrpc2.Errorf(jsonrpc2.InvalidParams, "invalid params for %s: %v", method, err)
		}
		return handler(ctx, params)
	})
}

// HandleAsync is Handle for a request that later messages need not wait for.
func HandleAsync[P, R any](r *Routes, method Method[P, R], handler func(context.Context, P) (R, error)) {
	Handle(r, method, func(ctx context.Context, params P) (R, error) {
		Async(ctx)
		return handler(ctx, params)
	})
}

// Listen routes a notification. An error is only logged.
func Listen[P any](r *Routes, method string, handler func(context.Context, P) error) {
	Handle(r, Method[P, any](method), func(ctx context.Context, params P) (any, error) {
		return nil, handler(ctx, params)
	})
}
