package supervisor

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Serves reports whether a TCP connection to an address would reach a confined command, and nobody else.
func (l *Localhost) Serves(at netip.AddrPort) bool {
	cookies, err := internetServers(unix.SOCK_STREAM, at)
	if err != nil || len(cookies) == 0 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, theirs := range l.commands {
		cookies = slices.DeleteFunc(cookies, func(cookie uint64) bool { return theirs.servers[cookie] })
	}
	return len(cookies) == 0
}

// Redirect leads the commands' connections to a port of localhost to 127.0.0.1:to, until stop
// is called. The caller must listen there for all that time, or they would reach a stranger.
func (l *Localhost) Redirect(port, to uint16) (stop func(), err error) {
	if l.Serves(netip.AddrPortFrom(loopback, port)) || l.Serves(netip.AddrPortFrom(netip.IPv6Loopback(), port)) {
		return nil, unix.EADDRINUSE
	}
	if _, taken := l.redirects.LoadOrStore(port, to); taken {
		return nil, unix.EADDRINUSE
	}
	return func() { l.redirects.Delete(port) }, nil
}

// redirect rewrites an address that Redirect has named, and reports whether it was one.
func (l *Localhost) redirect(a address) bool {
	asked := a.internet()
	to, ok := l.redirects.Load(asked.Port())
	if !ok || asked.Addr() != loopback && asked.Addr() != netip.IPv6Loopback() {
		return false
	}
	mapped := loopback.As16()
	copy(a.host(), mapped[len(mapped)-len(a.host()):])
	binary.BigEndian.PutUint16(a[2:], to.(uint16))
	return true
}
