package confine

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/local/confine/supervisor"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// backendOfHandle returns this executor's back end of the kind that made a handle.
func backendOfHandle(handle *os.File) (*backend, error) {
	name := sandbox.Landlock
	if kind, _ := unix.IoctlRetInt(int(handle.Fd()), unix.NS_GET_NSTYPE); kind == unix.CLONE_NEWNET {
		name = sandbox.Bubblewrap
	}
	b, err := findBackend(name)
	if err == nil && b.localhost == nil {
		return nil, errors.New(b.Caveat)
	}
	return b, err
}

// Under bubblewrap, a localhost is a network namespace.

func (n *sharedNetwork) handle() (*os.File, error) { return n.net, nil }

func (n *sharedNetwork) expose(port, _ uint16) ([]*net.TCPListener, func(), error) {
	inside, err := n.listenOn(port)
	return inside, func() {
		for _, listener := range inside {
			_ = listener.Close()
		}
	}, err
}

// join returns a back end whose commands run in another network, with a proxy of ours in it.
func (w *bubblewrap) join(handle *os.File) (*backend, error) {
	other, err := w.network.adopt(handle)
	if err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: other.swapSocket}
	listener, err := config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if other.listener, err = listener.(*net.TCPListener).File(); err != nil {
		return nil, err
	}
	there := &bubblewrap{program: w.program, network: other, supervised: w.supervised}
	return &backend{
		SandboxSupport: machine.SandboxSupport{Backend: sandbox.Bubblewrap},
		proxy:          &proxy{listen: other.listen}, localhost: other, supervised: there.supervised, ownLoopback: true, sockets: outsideSockets, wrap: there.wrap,
	}, nil
}

// adopt returns another network, to be entered with n's programs.
func (n *sharedNetwork) adopt(network *os.File) (*sharedNetwork, error) {
	owner, err := unix.IoctlRetInt(int(network.Fd()), unix.NS_GET_USERNS)
	if err != nil {
		return nil, err
	}
	return &sharedNetwork{nsenter: n.nsenter, bwrap: n.bwrap, net: network, user: os.NewFile(uintptr(owner), "user")}, nil
}

// Under Landlock, it is those of the machine's own ports that the supervisors know.
type supervisedPorts struct{ *supervisor.Localhost }

// supervised is this executor's own.
var supervised = supervisedPorts{supervisor.NewLocalhost()}

func (s supervisedPorts) handle() (*os.File, error) { return s.Handle() }

// server returns the address of the confined server on a port, or the zero value.
func (s supervisedPorts) server(port uint16) netip.AddrPort {
	for _, host := range forward.Localhost {
		if address := netip.AddrPortFrom(host, port); s.Serves(address) {
			return address
		}
	}
	return netip.AddrPort{}
}

func (s supervisedPorts) dial(ctx context.Context, port uint16) (*net.TCPConn, error) {
	if address := s.server(port); address.IsValid() {
		return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	}
	return nil, syscall.ECONNREFUSED
}

func (s supervisedPorts) expose(port, outside uint16) (_ []*net.TCPListener, shut func(), err error) {
	shut, err = s.Redirect(port, outside)
	return nil, shut, err
}
