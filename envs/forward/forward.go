package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"agent-sidecar/envs"
	"agent-sidecar/internal/sandbox"
)

const (
	// MaxConnections is how many one forward carries at once.
	MaxConnections = 256
	// retryPause follows a failure to accept, or to listen again after a broken link.
	retryPause = 200 * time.Millisecond
)

// Options are those of both directions.
type Options struct {
	// Listen is the port to listen on. If it cannot be had, another is taken, unless Exact is set.
	Listen uint16
	Exact  bool
	// Warn hears why a connection was not carried. It may be called from any goroutine.
	Warn func(error)
}

// A Forward carries connections until it is closed. It outlives a broken link; the connections of the moment do not.
type Forward struct {
	// Port is where it listens: on this machine or, for a reverse one, outside the other's sandbox.
	Port uint16

	machine Opener
	warn    func(error)
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	slots   *semaphore.Weighted
	workers sync.WaitGroup
}

func newForward(machine Opener, options Options) *Forward {
	f := &Forward{machine: machine, warn: options.Warn, slots: semaphore.NewWeighted(MaxConnections)}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// Open makes a target of machine reachable at this machine's 127.0.0.1.
func Open(machine Opener, target Target, options Options) (*Forward, error) {
	listener, err := openEntrance(options.Listen, options.Exact)
	if err != nil {
		return nil, err
	}
	f := newForward(machine, options)
	f.Port = PortOf(listener)
	f.workers.Go(func() {
		<-f.ctx.Done()
		closeEntrance(listener)
	})
	f.workers.Go(func() {
		Accept(listener, func(conn *net.TCPConn) {
			if !f.carry(func() error { return f.visit(conn, target) }) {
				Reset(conn)
			}
		})
	})
	return f, nil
}

// Accept passes on a listener's connections until it is closed.
func Accept(listener *net.TCPListener, serve func(*net.TCPConn)) {
	for {
		switch conn, err := listener.AcceptTCP(); {
		case err == nil:
			serve(conn)
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of descriptors, for now
			time.Sleep(retryPause)
		}
	}
}

// carry runs one connection in the background, unless there are too many.
func (f *Forward) carry(connection func() error) bool {
	if !f.slots.TryAcquire(1) {
		f.report(fmt.Errorf("it has reached its limit of %d connections", MaxConnections))
		return false
	}
	f.workers.Go(func() {
		defer f.slots.Release(1)
		f.report(connection())
	})
	return true
}

func (f *Forward) visit(conn *net.TCPConn, target Target) error {
	stream, err := f.machine.OpenStream(f.ctx, DialStream, target, sandbox.Unconfined())
	if err != nil {
		Reset(conn)
		return err
	}
	return Join(f.ctx, conn, stream)
}

// report leaves out what is no news: a reset, which crosses the link as text, and a break, which the machine's status shows.
func (f *Forward) report(err error) {
	if err != nil && f.ctx.Err() == nil && err.Error() != errReset.Error() && !errors.Is(err, envs.ErrLinkBroken) {
		f.warn(err)
	}
}

// Close stops listening here, cuts the connections, and waits for that.
func (f *Forward) Close() {
	f.cancel()
	f.workers.Wait()
}
