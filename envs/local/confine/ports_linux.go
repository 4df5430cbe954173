package confine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/local/listeners"
	"agent-sidecar/internal/sandbox"
)

// Locate finds what listens on a port, without connecting. A sandbox's server comes first,
// but for a thread that of another executor comes last.
// If there is none, it describes the one that a command under p would start.
func Locate(port uint16, p sandbox.Profile) (forward.Server, error) {
	sandboxes, own := networksWithServer(port), localhostsOf(p.Thread)
	if len(sandboxes) > 0 && p.Thread == "" || slices.ContainsFunc(sandboxes, func(process string) bool { return isIn(process, own) }) {
		return forward.Server{Side: forward.Inside, Listening: true}, nil
	}
	found := listeners.OnPort(os.Getpid(), port)
	found = slices.DeleteFunc(found, func(l listeners.Listener) bool { return forward.IsEntrance(l.Address) })
	server := forward.Server{Side: forward.Outside, Listening: len(found) > 0, Direct: true}
	switch {
	case server.Listening:
		server.Direct = slices.ContainsFunc(found, func(l listeners.Listener) bool { return l.Address.Addr() != netip.IPv6Loopback() })
		for _, l := range own {
			if ports, ok := l.(supervisedPorts); ok && ports.server(port).IsValid() {
				server.Side = forward.Inside
			}
		}
	case len(sandboxes) > 0:
		return forward.Server{Side: forward.Inside, Listening: true, Foreign: true}, nil
	case hasOwnLocalhost(p):
		b, err := findBackend(p.Backend)
		if err == nil { // or else commands can only run outside
			server.Side, server.Direct = forward.Inside, b.Backend == sandbox.Landlock
		}
	}
	return server, nil
}

// localhostsOf returns those in which a thread's commands may have a server, without probing any back end.
func localhostsOf(thread string) (found []localhost) {
	if b := joinedBy(thread); b != nil {
		found = append(found, b.localhost)
	}
	if own := ownNetwork.Load(); own != nil {
		found = append(found, own)
	}
	return append(found, supervised)
}

// isIn reports whether the network of a process, given as its folder in /proc, is one of these.
func isIn(process string, localhosts []localhost) bool {
	theirs, _ := os.Stat(process + "/ns/net") // a failure leaves nil, which is the same as no file
	return slices.ContainsFunc(localhosts, func(l localhost) bool {
		n, ok := l.(*sharedNetwork)
		if !ok {
			return false
		}
		ours, _ := n.net.Stat()
		return os.SameFile(ours, theirs)
	})
}

// Dial connects to a confined command's server, and to no other. Without one it fails with ECONNREFUSED.
// If it is for a thread, no other executor's server will do: that would be another project's.
func Dial(ctx context.Context, port uint16, thread string) (*net.TCPConn, error) {
	for _, l := range localhostsOf(thread) {
		if conn, err := l.dial(ctx, port); !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
	}
	if thread != "" {
		return nil, syscall.ECONNREFUSED
	}
	return dialOtherNetwork(ctx, port)
}

// Expose lets the commands under p connect to a port of their localhost, until shut is called.
// Their connections arrive at the returned listeners, or at the machine's 127.0.0.1:outside.
func Expose(port, outside uint16, p sandbox.Profile) (inside []*net.TCPListener, shut func(), err error) {
	if !hasOwnLocalhost(p) {
		return nil, func() {}, nil
	}
	b, err := backendFor(p)
	if err != nil { // commands can only run outside
		return nil, func() {}, nil
	} else if b.localhost == nil {
		return nil, nil, errors.New(b.Caveat)
	}
	inside, shut, err = b.localhost.expose(port, outside)
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("port %d is in use in the sandbox, by a command's server or by another thread's forward", port)
	}
	return inside, shut, err
}
