package forward

import (
	"context"
	"errors"
	"io"
	"net"

	"agent-sidecar/envs"
	"agent-sidecar/internal/mux"
)

// A buffer doubles whenever a read fills it, so only a connection with bulk data has a large one.
const (
	firstBuffer = 8 << 10
	maxBuffer   = mux.MaxFrame
)

// errReset ends a stream whose connection broke, which visitors do all the time.
var errReset = errors.New("the connection was reset")

// Join passes bytes and half-closes both ways until both directions have ended, or ctx has, and
// closes conn. A failure on one side resets the other, so that a cut answer never looks whole.
// It returns the cause with which the stream ended, if any.
//
// After a clean end the stream is left for the executor to close, which may still have data to deliver.
func Join(ctx context.Context, conn *net.TCPConn, stream envs.Stream) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { Reset(conn) })()

	socket := newSocket(conn)
	if direct, ok := stream.(*mux.Stream); ok {
		direct.Shortcut(socket.tryWrite)
	}
	sent := make(chan error, 1)
	go func() {
		readErr, writeErr := pass(stream, socket)
		if readErr != nil {
			stream.Abort(errReset)
		} else if writeErr == nil {
			_ = stream.CloseWrite()
		}
		sent <- writeErr
	}()
	cause, undelivered := pass(socket, stream)
	if cause != nil {
		Reset(conn)
	} else {
		_ = conn.CloseWrite() // after a failed write too, what conn has sent is still to be read
	}
	if unsent := <-sent; cause != nil || undelivered != nil || unsent != nil {
		stream.Abort(errReset)
	}
	return cause
}

// pass is io.Copy that says which side failed.
func pass(to io.Writer, from io.Reader) (readErr, writeErr error) {
	buffer := make([]byte, firstBuffer)
	for readErr == nil && writeErr == nil {
		var n int
		if n, readErr = from.Read(buffer); n > 0 {
			_, writeErr = to.Write(buffer[:n])
		}
		if n == len(buffer) && n < maxBuffer {
			buffer = make([]byte, 2*n)
		}
	}
	if errors.Is(readErr, io.EOF) && !errors.Is(readErr, envs.ErrLinkBroken) {
		readErr = nil
	}
	return readErr, writeErr
}

// Reset closes a connection so that its other end sees an error.
func Reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
