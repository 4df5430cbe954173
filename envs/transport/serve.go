package transport

import (
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	"agent-sidecar/internal/rpc"
)

// ServeLines passes each connection of a Unix socket to serve, on a goroutine of its own,
// as NDJSON. The client speaks first. When ctx ends it closes the listener and returns nil.
func ServeLines(ctx context.Context, listener net.Listener, serve func(rpc.Transport)) error {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			relayed := &relayedConn{socket: conn.(*net.UnixConn)}
			go serve(rpc.Lines(relayed, relayed))
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE):
			time.Sleep(100 * time.Millisecond) // giving up would end everyone's work
		default:
			return err
		}
	}
}

// ServeHTTP serves requests until ctx ends, and then returns nil. The requests' contexts end with it.
func ServeHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       10 * time.Second,
		MaxHeaderBytes:    32 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
