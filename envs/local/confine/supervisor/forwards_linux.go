package supervisor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Serves reports whether a TCP connection to an address would reach a confined command, and nobody else.
func (l *Localhost) Serves(at netip.AddrPort) bool {
	cookies, err := internetServers(unix.SOCK_STREAM, at)
	return err == nil && len(cookies) > 0 && !slices.ContainsFunc(cookies, func(cookie uint64) bool { return l.registry.markOf(cookie) == 0 })
}

// Redirect leads the commands' connections to a port of localhost to 127.0.0.1:to, until stop
// is called. The caller must listen there already.
func (l *Localhost) Redirect(port, to uint16) (stop func(), err error) {
	if l.Serves(netip.AddrPortFrom(loopback, port)) || l.Serves(netip.AddrPortFrom(netip.IPv6Loopback(), port)) {
		return nil, unix.EADDRINUSE
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, taken := l.redirected(port); taken {
		return nil, unix.EADDRINUSE
	}
	cookies, err := internetServers(unix.SOCK_STREAM, netip.AddrPortFrom(loopback, to))
	if len(cookies) != 1 {
		return nil, errors.Join(fmt.Errorf("cannot tell who listens on port %d", to), err)
	}
	return func() { _ = l.registry.setRedirect(port, redirect{}) }, l.registry.setRedirect(port, redirect{to, cookies[0]})
}

// redirected returns the port to which another leads, if its listener is still there.
func (l *Localhost) redirected(port uint16) (to uint16, ok bool) {
	r := l.registry.redirectOf(port)
	if r.To == 0 {
		return 0, false
	}
	cookies, _ := internetServers(unix.SOCK_STREAM, netip.AddrPortFrom(loopback, r.To))
	return r.To, slices.Equal(cookies, []uint64{r.Cookie})
}

// redirect rewrites an address that Redirect has named, and reports whether it was one.
func (l *Localhost) redirect(a address) bool {
	asked := a.internet()
	to, ok := l.redirected(asked.Port())
	if !ok || asked.Addr() != loopback && asked.Addr() != netip.IPv6Loopback() {
		return false
	}
	mapped := loopback.As16()
	copy(a.host(), mapped[len(mapped)-len(a.host()):])
	binary.BigEndian.PutUint16(a[2:], to)
	return true
}
