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
	"agent-sidecar/envs/local/confine/supervisor"
	"agent-sidecar/envs/local/listeners"
	"agent-sidecar/internal/sandbox"
)

// supervised is the localhost of this executor's commands under Landlock.
var supervised supervisor.Localhost

// Locate finds what listens on a port, without connecting. A sandbox's server comes first.
// If there is none, it describes the one that a command under p would start.
func Locate(port uint16, p sandbox.Profile) (forward.Server, error) {
	if len(networksWithServer(port)) > 0 {
		return forward.Server{Side: forward.Inside, Listening: true}, nil
	}
	found := listeners.OnPort(os.Getpid(), port)
	found = slices.DeleteFunc(found, func(l listeners.Listener) bool { return forward.IsEntrance(l.Address) })
	server := forward.Server{Side: forward.Outside, Listening: len(found) > 0, Direct: true}
	switch {
	case server.Listening:
		server.Direct = slices.ContainsFunc(found, func(l listeners.Listener) bool { return l.Address.Addr() != netip.IPv6Loopback() })
		if _, confined := supervisedServer(port); confined {
			server.Side = forward.Inside
		}
	case hasOwnLocalhost(p):
		b, err := findBackend(p.Backend)
		if err == nil { // or else commands can only run outside
			server.Side, server.Direct = forward.Inside, b.Backend == sandbox.Landlock
		}
	}
	return server, nil
}

func supervisedServer(port uint16) (netip.AddrPort, bool) {
	for _, host := range forward.Localhost {
		if address := netip.AddrPortFrom(host, port); supervised.Serves(address) {
			return address, true
		}
	}
	return netip.AddrPort{}, false
}

// Dial connects to a confined command's server, and to no other. Without one it fails with ECONNREFUSED.
func Dial(ctx context.Context, port uint16) (*net.TCPConn, error) {
	if own := ownNetwork.Load(); own != nil {
		if conn, err := own.dial(ctx, port); !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
	}
	if address, ok := supervisedServer(port); ok {
		return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	}
	return dialOtherNetwork(ctx, port)
}

// Expose lets the commands under p connect to a port of their localhost, until shut is called.
// Their connections arrive at the returned listeners, or at the machine's 127.0.0.1:outside.
func Expose(port, outside uint16, p sandbox.Profile) (inside []*net.TCPListener, shut func(), err error) {
	if !hasOwnLocalhost(p) {
		return nil, func() {}, nil
	}
	b, err := findBackend(p.Backend)
	switch own := ownNetwork.Load(); {
	case err != nil: // commands can only run outside
		return nil, func() {}, nil
	case b.Backend == sandbox.Landlock:
		shut, err = supervised.Redirect(port, outside)
	case b.proxy == nil || own == nil:
		err = errors.New(b.Caveat)
	default:
		inside, err = own.listenOn(port)
		shut = func() {
			for _, listener := range inside {
				_ = listener.Close()
			}
		}
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("port %d is in use in the sandbox, by a command's server or by another thread's forward", port)
	}
	return inside, shut, err
}
