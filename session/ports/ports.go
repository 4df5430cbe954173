// Package ports keeps a thread's forwarded ports. It decides nothing: what reaches it has been allowed.
package ports

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"agent-sidecar/envs"
	"agent-sidecar/envs/forward"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// LocateStream is the one kind of stream that Prepare opens.
const LocateStream = forward.LocateStream

// A Request is a forward that somebody wants, with what stands behind its port.
type Request struct {
	thread.PortRef
	// Server is what listens there. For a reverse forward it says nothing.
	Server  forward.Server
	Profile sandbox.Profile // of that machine's commands
}

// Prepare looks at a port and changes nothing. It fails on a machine that cannot forward.
func Prepare(ctx context.Context, machine forward.Opener, ref thread.PortRef, profile sandbox.Profile) (Request, error) {
	port, err := forward.CheckPort(ref.Port)
	if err != nil {
		return Request{}, err
	}
	request := Request{PortRef: ref, Profile: profile}
	if request.Server, err = forward.Locate(ctx, machine, port, profile); ref.Reverse {
		request.Server = forward.Server{}
	}
	return request, err
}

// ReachesOutside reports whether it leads the user's machine to a server that no sandbox confines.
func (r Request) ReachesOutside() bool { return r.Server.Side == forward.Outside }

// needless reports whether the port is within reach as it is.
func (r Request) needless() bool {
	if r.EnvironmentID != thread.LocalID {
		return false
	}
	return r.Server.Direct || r.Reverse && (!r.Profile.Confines() || r.Profile.Network == sandbox.Open)
}

// target keeps a forward to the server that was approved, also while that is down.
func (r Request) target() forward.Target {
	target := forward.Target{Port: uint16(r.Port), Side: r.Server.Side}
	if !r.Server.Foreign {
		target.Thread = r.Profile.Thread
	}
	return target
}

func (r Request) at(port int) thread.Forward {
	return thread.Forward{PortRef: r.PortRef, URL: URL(port)}
}

// URL is the address of a port of localhost.
func URL(port int) string { return fmt.Sprintf("http://127.0.0.1:%d", port) }

// A Table holds the forwards of one thread. It is safe for concurrent use.
type Table struct {
	changed func()
	warn    func(message string)
	opening sync.Mutex // held through Open, so that one port gets one forward

	mu     sync.Mutex // guards the rest
	open   []*entry
	closed bool
}

type entry struct {
	request Request
	shown   thread.Forward
	machine envs.Environment
	carrier *forward.Forward
}

// NewTable returns an empty Table. It calls changed, under no lock of List's, whenever List has.
func NewTable(changed func(), warn func(message string)) *Table {
	return &Table{changed: changed, warn: warn}
}

// List describes the forwards, oldest first.
func (t *Table) List() (list []thread.Forward) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.open {
		list = append(list, e.shown)
	}
	return list
}

// Find returns the address at which what r asks for can be reached already.
func (t *Table) Find(r Request) (thread.Forward, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.open {
		if e.request.PortRef == r.PortRef && e.request.target() == r.target() && (!r.Reverse || sameNetwork(e.request.Profile, r.Profile)) {
			return e.shown, true
		}
	}
	return r.at(r.Port), r.needless()
}

func sameNetwork(a, b sandbox.Profile) bool { return a.Network == b.Network && a.Backend == b.Backend }

// Open starts a forward, in place of one of the same port that leads elsewhere. It outlives ctx.
func (t *Table) Open(ctx context.Context, machine envs.Environment, r Request) (thread.Forward, error) {
	t.opening.Lock()
	defer t.opening.Unlock()
	if found, ok := t.Find(r); ok {
		return found, nil
	}
	t.Stop(r.PortRef)
	e := &entry{request: r, machine: machine}
	if err := e.start(ctx, t.warn); err != nil {
		return thread.Forward{}, err
	}
	t.mu.Lock()
	closed := t.closed
	if !closed {
		t.open = append(t.open, e)
	}
	t.mu.Unlock()
	if closed {
		e.carrier.Close()
		return thread.Forward{}, errors.New("the thread is closing")
	}
	t.changed()
	return e.shown, nil
}

func (e *entry) start(ctx context.Context, warn func(string)) (err error) {
	r, port := e.request, uint16(e.request.Port)
	options := forward.Options{Listen: port, Warn: func(err error) {
		warn(fmt.Sprintf("The forward of port %d for %s failed: %v.", port, r.EnvironmentID, err))
	}}
	sameMachine := r.Reverse && r.EnvironmentID == thread.LocalID
	if sameMachine {
		options.Listen = 0 // the port is the server's own, even while that is down
	}
	if r.Reverse {
		e.carrier, err = forward.Reverse(ctx, e.machine, port, r.Profile, options)
	} else {
		e.carrier, err = forward.Open(e.machine, r.target(), options)
	}
	if err != nil {
		return err
	}
	if e.shown = r.at(int(e.carrier.Port)); sameMachine {
		e.shown = r.at(r.Port)
	}
	return nil
}

// Stop ends a forward and its connections, and reports whether there was one.
func (t *Table) Stop(ref thread.PortRef) bool {
	return t.StopIf(func(r Request, _ envs.Environment) bool { return r.PortRef == ref })
}

// StopIf ends the chosen forwards, and reports whether there were any.
func (t *Table) StopIf(chosen func(Request, envs.Environment) bool) (stopped bool) {
	t.mu.Lock()
	open := slices.Clone(t.open)
	t.mu.Unlock()
	for _, e := range open {
		if chosen(e.request, e.machine) {
			e.carrier.Close()
			t.mu.Lock()
			t.open, stopped = slices.DeleteFunc(t.open, func(other *entry) bool { return other == e }), true
			t.mu.Unlock()
		}
	}
	if stopped {
		t.changed()
	}
	return stopped
}

// Close ends every forward, and refuses new ones.
func (t *Table) Close() {
	t.mu.Lock()
	open := t.open
	t.open, t.closed = nil, true
	t.mu.Unlock()
	for _, e := range open {
		e.carrier.Close()
	}
}
