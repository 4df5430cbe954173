package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/sandbox"
)

// Calls with an address never continue: the caller could swap the address, or the socket.

// errNotHeld is the answer for a socket that listens or is connected, and so needs nothing more from us.
var errNotHeld = unix.EISCONN

// isLocal reports whether sock is an Internet socket that has to stay on this machine.
func (c *call) isLocal(sock socket) bool {
	return c.Network != sandbox.Open && (sock.family == unix.AF_INET || sock.family == unix.AF_INET6)
}

func (c *call) socket() (err error) {
	const kindMask = 0xf
	flags, protocol := c.argument(1), c.argument(2)
	sock := socket{family: c.argument(0), kind: flags & kindMask}
	if sock.fd, err = c.keep(unix.Socket(sock.family, flags|unix.SOCK_CLOEXEC, protocol)); err != nil {
		return err
	}
	if c.isLocal(sock) {
		if err := keepLocal(sock, protocol); err != nil {
			return err
		}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(sock.fd, &stat); err != nil {
		return err
	}
	sock.inode = stat.Ino
	if err := c.Localhost.hold(c.supervisor, sock); err != nil {
		return err
	}
	err = c.give(sock.fd, flags)
	_, _ = c.borrow(sock.inode) // from now on a sweep may take it
	return err
}

// keepLocal does to a new socket what a command cannot undo.
func keepLocal(sock socket, protocol int) error {
	switch {
	case sock.kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	case sock.kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		// Where a datagram goes cannot be checked, so none is sent. Programs such
		// as Gradle still need the socket. This works though it reports ENOTCONN.
		_ = unix.Shutdown(sock.fd, unix.SHUT_WR)
	default:
		return unix.EPROTONOSUPPORT
	}
	return unix.BindToDevice(sock.fd, "lo") // so that 0.0.0.0 is only localhost
}

func (c *call) borrow(inode uint64) (socket, error) {
	sock, err := c.Localhost.borrow(c.supervisor, inode, c.status().process())
	_, err = c.keep(sock.fd, err)
	return sock, err
}

// heldSocket returns the socket in the first argument.
func (c *call) heldSocket() (socket, error) {
	f, err := c.file(c.descriptor())
	if err != nil {
		return socket{}, err
	}
	if f.kind() != unix.S_IFSOCK {
		return socket{}, unix.ENOTSOCK
	}
	return c.borrow(f.stat.Ino)
}

// An address is a struct sockaddr, at least as long as its family.
type address []byte

func (c *call) address() (address, error) {
	const shortest, longest = 2, 128
	if size := c.argument(2); size < shortest || size > longest {
		return nil, unix.EINVAL
	}
	return c.bytes(c.rawArguments[1], c.argument(2))
}

// use makes the call bind or connect with it.
func (a address) use(number uintptr, sock socket) error {
	if _, _, errno := unix.Syscall(number, uintptr(sock.fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}

func (a address) family() int { return int(binary.NativeEndian.Uint16(a)) }

// host returns the part of a that holds an IP address, or nothing.
func (a address) host() []byte {
	switch {
	case a.family() == unix.AF_INET && len(a) >= 8:
		return a[4:8]
	case a.family() == unix.AF_INET6 && len(a) >= 24:
		return a[8:24]
	default:
		return nil
	}
}

// internet returns the zero value for an address of another kind.
func (a address) internet() netip.AddrPort {
	ip, ok := netip.AddrFromSlice(a.host())
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(a[2:]))
}

// path returns the file that a Unix socket's address names, or nothing for an abstract one.
func (a address) path() reference {
	path, _, _ := bytes.Cut(a[2:], []byte{0})
	return reference{dir: unix.AT_FDCWD, text: string(path)}
}

func unixAddress(path string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}

// claimOf names what two sockets cannot both be bound to.
func claimOf(name unix.Sockaddr) string {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return strconv.Itoa(name.Port)
	case *unix.SockaddrInet6:
		return strconv.Itoa(name.Port)
	case *unix.SockaddrUnix:
		return name.Name
	default:
		return ""
	}
}

// claim is claimOf for an address that is yet to be bound.
func (a address) claim() string {
	if a.family() == unix.AF_UNIX && len(a) > 2 && a[2] == 0 {
		return "@" + string(a[3:])
	}
	return strconv.Itoa(int(a.internet().Port()))
}

func (c *call) bind() error {
	sock, err := c.heldSocket()
	if errors.Is(err, errNotHeld) {
		return unix.EINVAL
	} else if err != nil {
		return err
	}
	a, err := c.address()
	if err != nil {
		return err
	}
	c.Localhost.vacate(a.claim())
	switch {
	case sock.family == unix.AF_UNIX && a.path().text != "":
		err = c.bindFile(sock, a.path())
	case c.isLocal(sock):
		err = c.bindLocal(sock, a)
	default:
		err = a.use(unix.SYS_BIND, sock)
	}
	if err != nil {
		return err
	}
	return c.Localhost.addServer(c.supervisor, sock)
}

func (c *call) bindLocal(sock socket, a address) error {
	at := a.internet()
	if !at.Addr().IsLoopback() && !at.Addr().IsUnspecified() {
		return unix.EADDRNOTAVAIL
	}
	// With SO_REUSEPORT the kernel would let it take the visitors of the user's server.
	if at.Port() != 0 {
		cookies, err := internetServers(sock.kind, at)
		if err == nil && !c.Localhost.areServers(c.supervisor, cookies) {
			return unix.EADDRINUSE
		}
	}
	return a.use(unix.SYS_BIND, sock)
}

func (c *call) bindFile(sock socket, r reference) error {
	const longestPath = 107
	e, err := c.entry(r)
	if err != nil {
		return err
	}
	if allowed := c.canChange(e); !allowed && c.Mounted {
		return unix.EROFS
	} else if !allowed {
		return unix.EACCES
	}
	if err := unix.Fchmod(sock.fd, 0o777&^c.status().umask()); err != nil {
		return err
	}
	// Programs ask a socket for its name, so it has to get one that they can use. That is
	// safe: a folder with an exception below it is pinned, so its path cannot lead elsewhere.
	name := e.name
	if strings.Contains(r.text, "/") && len(e.path) <= longestPath && !c.isPrivate(e.path) {
		name = string(e.path)
	}
	c.handOver()
	return c.makeEntry(e, func() error {
		if name != e.name && (sandbox.FollowLinks(e.dir.path) != e.dir.path || sandbox.Identify(e.dir.path) != e.dir.id()) {
			return unix.ENOENT // the folder has been moved, which it cannot be from here on
		}
		return c.BindBelow(sock.fd, e.dir.fd, name)
	})
}

// listen can continue, since any socket that the command has is safe to listen on.
func (c *call) listen() error {
	if sock, err := c.heldSocket(); err == nil && sock.kind != unix.SOCK_DGRAM {
		if err := c.Localhost.addServer(c.supervisor, sock); err != nil {
			return err
		}
		c.Localhost.release(c.supervisor, sock)
	}
	return errContinue
}

func (c *call) connect() error {
	sock, err := c.heldSocket()
	if err != nil {
		return err
	}
	a, err := c.address()
	switch {
	case err != nil:
	case sock.family == unix.AF_UNIX:
		a, err = c.ownUnixServer(sock, a)
	case c.isLocal(sock):
		err = c.checkLocal(sock, a)
	}
	if err != nil {
		return err
	}
	err = c.dial(sock, a)
	if reconnects := sock.kind == unix.SOCK_DGRAM || sock.kind == unix.SOCK_RAW; !reconnects && (err == nil || errors.Is(err, unix.EINPROGRESS)) {
		c.Localhost.release(c.supervisor, sock)
	}
	return err
}

// dial connects a socket, and waits for that only if the caller would.
func (c *call) dial(sock socket, a address) error {
	flags, err := unix.FcntlInt(uintptr(sock.fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	if flags&unix.O_NONBLOCK != 0 {
		return a.use(unix.SYS_CONNECT, sock)
	}
	if err := unix.SetNonblock(sock.fd, true); err != nil {
		return err
	}
	defer func() { _ = unix.SetNonblock(sock.fd, false) }()
	return c.await(func() error {
		err := a.use(unix.SYS_CONNECT, sock)
		if errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY) {
			return unix.EAGAIN
		}
		return err
	})
}

// checkLocal allows only the proxy, reverse forwards and the servers of confined commands.
// It turns 0.0.0.0 and :: in a into localhost, for which they stand.
func (c *call) checkLocal(sock socket, a address) error {
	if to := a.internet().Addr(); to == netip.IPv4Unspecified() {
		copy(a.host()[len(a.host())-4:], []byte{127, 0, 0, 1})
	} else if to == netip.IPv6Unspecified() {
		copy(a.host(), netip.IPv6Loopback().AsSlice())
	}
	to := a.internet()
	switch {
	case !to.Addr().IsLoopback() || sock.kind != unix.SOCK_STREAM:
		return unix.ENETUNREACH
	case to == c.Proxy, c.Network == sandbox.Proxied && c.Localhost.redirect(a):
		return nil
	}
	return c.checkServers(internetServers(sock.kind, to))
}

// ownUnixServer returns an address that leads to the same socket as a, if that is a confined command's.
func (c *call) ownUnixServer(sock socket, a address) (address, error) {
	if a.family() != unix.AF_UNIX {
		return nil, unix.EINVAL
	}
	if a.path().text == "" {
		return a, c.checkUnixServers(sock.kind, unixDiagName, a[2:])
	}
	f, err := c.file(a.path())
	if err != nil {
		return nil, err
	}
	if c.isPublicSocket(f.path) {
		return unixAddress(f.handle()), nil
	}
	identity, err := c.diagIdentity(f)
	if err != nil {
		return nil, err
	}
	return unixAddress(f.handle()), c.checkUnixServers(sock.kind, unixDiagFile, identity)
}

// checkServers takes all the sockets that might get a connection.
func (c *call) checkServers(cookies []uint64, err error) error {
	switch {
	case err == nil && len(cookies) == 0:
		return unix.ECONNREFUSED
	case err != nil || !c.Localhost.areServers(c.supervisor, cookies):
		return unix.EACCES
	default:
		return nil
	}
}
