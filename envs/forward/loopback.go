package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"syscall"
)

// Localhost has the addresses at which a server may listen, in the order to try them.
var Localhost = [...]netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// ErrTaken means that a port cannot be had, and another may do.
var ErrTaken = errors.New("it is in use")

// ours holds the ports of this machine that this process's forwards use. No port has both
// uses: the two forwards would lead commands to a server that no approval had named.
var ours = struct {
	sync.Mutex
	entrances map[uint16]bool // at which a forward listens
	shared    map[uint16]int  // to which so many reverse forwards lead
}{entrances: map[uint16]bool{}, shared: map[uint16]int{}}

// IsEntrance reports whether a connection to address would enter one of this process's forwards.
func IsEntrance(address netip.AddrPort) bool {
	ours.Lock()
	defer ours.Unlock()
	host := address.Addr().Unmap()
	return ours.entrances[address.Port()] && (host == Localhost[0] || host.IsUnspecified())
}

// Listen listens on 127.0.0.1: at port if it can or, unless exact is set, at any other.
func Listen(port uint16, exact bool) (*net.TCPListener, error) {
	listener, err := listenAt(port)
	if err != nil && !exact {
		return listenAt(0)
	}
	return listener, err
}

func listenAt(port uint16) (*net.TCPListener, error) {
	address := net.TCPAddrFromAddrPort(netip.AddrPortFrom(Localhost[0], port))
	if runtime.GOOS == "darwin" && port != 0 { // which would let us take the visitors of a server at 0.0.0.0
		if conn, err := net.DialTCP("tcp4", nil, address); err == nil {
			_ = conn.Close()
			return nil, cannotListen(port, ErrTaken)
		}
	}
	listener, err := net.ListenTCP("tcp4", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, cannotListen(port, ErrTaken)
	} else if errors.Is(err, syscall.EACCES) {
		return nil, cannotListen(port, errors.New("only root may"))
	}
	return listener, err
}

func cannotListen(port uint16, why error) error {
	return fmt.Errorf("cannot listen on port %d: %w", port, why)
}

// PortOf returns the port that a listener has got.
func PortOf(listener net.Listener) uint16 { return listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// Dial connects to a port of localhost, at the first address that answers. It never enters a forward.
// A dialer's Control can lead it into another network.
func Dial(ctx context.Context, dialer net.Dialer, port uint16) (*net.TCPConn, error) {
	var failure error = syscall.ECONNREFUSED
	for i, host := range Localhost {
		address := netip.AddrPortFrom(host, port)
		if dialer.Control == nil && IsEntrance(address) {
			continue
		}
		conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, address)
		if err == nil {
			return conn, nil
		} else if i == 0 { // many machines have no IPv6
			failure = err
		}
	}
	return nil, failure
}

func openEntrance(port uint16, exact bool) (*net.TCPListener, error) {
	ours.Lock()
	defer ours.Unlock()
	if ours.shared[port] > 0 {
		if exact {
			return nil, cannotListen(port, ErrTaken)
		}
		port = 0
	}
	listener, err := Listen(port, exact)
	if err != nil {
		return nil, err
	}
	if port = PortOf(listener); ours.shared[port] > 0 {
		return nil, errors.Join(cannotListen(port, ErrTaken), listener.Close())
	}
	ours.entrances[port] = true
	return listener, nil
}

func closeEntrance(listener *net.TCPListener) {
	ours.Lock()
	defer ours.Unlock()
	_ = listener.Close()
	delete(ours.entrances, PortOf(listener))
}

// share keeps forwards from listening at port, until release is called.
func share(port uint16) (release func(), err error) {
	ours.Lock()
	defer ours.Unlock()
	if ours.entrances[port] {
		return nil, fmt.Errorf("port %d is itself forwarded from a machine, so it is not passed on", port)
	}
	ours.shared[port]++
	return func() {
		ours.Lock()
		defer ours.Unlock()
		if ours.shared[port]--; ours.shared[port] == 0 {
			delete(ours.shared, port)
		}
	}, nil
}
