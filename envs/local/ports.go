package local

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"

	"github.com/go-json-experiment/json"

	"agent-sidecar/envs"
	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/local/confine"
	"agent-sidecar/envs/local/listeners"
	"agent-sidecar/internal/sandbox"
)

// watchPorts has Next report the ports on which the process keeps listening.
func (p *process) watchPorts() {
	p.listening = make(chan uint16, listeners.MaxReported)
	go listeners.Watch(p.tree.Members, p.Gone(), func(port uint16) { p.listening <- port })
}

func (l *Machine) locatePort(_ context.Context, stream envs.Stream, target forward.Target, profile sandbox.Profile) error {
	l.joinJobs(profile)
	server, err := confine.Locate(target.Port, profile)
	if err != nil {
		return err
	}
	return json.MarshalWrite(stream, server)
}

func (l *Machine) dialPort(ctx context.Context, stream envs.Stream, target forward.Target, _ sandbox.Profile) (err error) {
	l.joinJobs(sandbox.Profile{Thread: target.Thread})
	var conn *net.TCPConn
	where := ""
	switch target.Side {
	case forward.Inside:
		conn, err = confine.Dial(ctx, target.Port, target.Thread)
		where = " in the sandbox"
	case forward.Outside:
		conn, err = forward.Dial(ctx, net.Dialer{}, target.Port)
		where = " outside the sandbox"
	case forward.EitherSide:
		if conn, err = confine.Dial(ctx, target.Port, target.Thread); errors.Is(err, syscall.ECONNREFUSED) {
			conn, err = forward.Dial(ctx, net.Dialer{}, target.Port)
		}
	default:
		err = fmt.Errorf("a port has no side %q", target.Side)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing listens on port %d%s", target.Port, where)
	} else if err != nil {
		return err
	}
	return forward.Join(ctx, conn, stream)
}

// A waitingRoom holds the connections of reverse forwards until their streams come.
type waitingRoom struct{ byTicket sync.Map }

type visitor struct {
	conn  *net.TCPConn
	leave func() // frees its place
}

func (w *waitingRoom) take(ticket forward.Ticket) (*net.TCPConn, bool) {
	found, ok := w.byTicket.LoadAndDelete(ticket)
	if !ok {
		return nil, false
	}
	found.(visitor).leave()
	return found.(visitor).conn, true
}

// admit announces a listener's connections, and stops accepting while places is full.
func (w *waitingRoom) admit(ctx context.Context, listener *net.TCPListener, places chan struct{}, announce func(forward.Ticket)) {
	forward.Accept(listener, func(conn *net.TCPConn) {
		select {
		case places <- struct{}{}:
		case <-ctx.Done():
			forward.Reset(conn)
			return
		}
		var ticket forward.Ticket
		_, _ = rand.Read(ticket[:])
		stored := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			<-stored
			if conn, unclaimed := w.take(ticket); unclaimed {
				forward.Reset(conn)
			}
		})
		w.byTicket.Store(ticket, visitor{conn, func() { stop(); <-places }})
		close(stored)
		announce(ticket)
	})
}

func (l *Machine) listenOnPort(ctx context.Context, stream envs.Stream, params forward.ListenParams, profile sandbox.Profile) error {
	var accepting sync.WaitGroup
	defer accepting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	outside, err := forward.Listen(params.Outside, params.Exact)
	if err != nil {
		return err
	}
	defer outside.Close()
	l.joinJobs(profile)
	inside, shut, err := confine.Expose(params.Port, forward.PortOf(outside), profile)
	if err != nil {
		return err
	}
	defer shut()
	if err := binary.Write(stream, binary.BigEndian, forward.PortOf(outside)); err != nil {
		return err
	}

	var writing sync.Mutex
	announce := func(ticket forward.Ticket) {
		writing.Lock()
		defer writing.Unlock()
		_, _ = stream.Write(ticket[:]) // it fails only as ctx ends
	}
	places := make(chan struct{}, forward.MaxConnections)
	for _, listener := range append(inside, outside) {
		accepting.Go(func() { l.visitors.admit(ctx, listener, places, announce) })
	}
	_, err = io.Copy(io.Discard, stream)
	return err
}

func (l *Machine) acceptOnPort(ctx context.Context, stream envs.Stream, params forward.AcceptParams, _ sandbox.Profile) error {
	conn, ok := l.visitors.take(params.Ticket)
	if !ok {
		return errors.New("no connection waits with that ticket")
	}
	return forward.Join(ctx, conn, stream)
}
