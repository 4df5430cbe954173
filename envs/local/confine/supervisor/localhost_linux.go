package supervisor

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// A sweep is due when a command has this many sockets held, or twice as many as the last one left.
	firstSweep = 64
	// maxHeld bounds the descriptors that one command can make the executor keep.
	maxHeld = 1024
)

// A Localhost is what confined commands share: each may connect to the others' servers.
//
// To bind or connect a command's socket we need a descriptor for it, and Docker
// forbids pidfd_getfd. So we make every socket, and hold a copy until it listens or is connected.
type Localhost struct {
	registry registry

	mu       sync.Mutex
	commands map[*supervisor]*sockets
}

// NewLocalhost returns one with no servers. It does no I/O.
func NewLocalhost() *Localhost { return &Localhost{registry: newRegistry()} }

// JoinLocalhost returns the Localhost of another process, whose Handle that is.
func JoinLocalhost(handle *os.File) *Localhost {
	return &Localhost{registry: registry{func() (*os.File, error) { return handle, nil }}}
}

// Handle returns a file for JoinLocalhost.
func (l *Localhost) Handle() (*os.File, error) { return l.registry.file() }

// sockets are one command's.
type sockets struct {
	held    map[uint64]*socket // by inode
	sweepAt int
}

type socket struct {
	fd           int
	inode        uint64
	family, kind int
	user         int    // the process that last made a call on it; 0 until it has been handed over
	claim        string // the port or abstract name that it is bound to
}

func (l *Localhost) ofLocked(s *supervisor) *sockets {
	if l.commands == nil {
		l.commands = map[*supervisor]*sockets{}
	}
	if l.commands[s] == nil {
		l.commands[s] = &sockets{held: map[uint64]*socket{}}
	}
	return l.commands[s]
}

// hold keeps a copy of a socket that a command is about to be given.
func (l *Localhost) hold(s *supervisor, sock socket) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.ofLocked(s)
	if len(own.held) >= max(firstSweep, own.sweepAt) {
		own.sweep(func(*socket) bool { return true })
		own.sweepAt = min(2*len(own.held), maxHeld)
	}
	if len(own.held) >= maxHeld {
		return unix.EMFILE
	}
	if sock.fd, err = duplicate(sock.fd); err == nil {
		own.held[sock.inode] = &sock
	}
	return err
}

// borrow returns a held socket, with a descriptor that is the borrower's to close.
func (l *Localhost) borrow(s *supervisor, inode uint64, user int) (sock socket, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.ofLocked(s).held[inode]
	if held == nil {
		return sock, errNotHeld
	}
	held.user = user
	sock = *held
	sock.fd, err = duplicate(held.fd)
	return sock, err
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// release lets go of a socket, so that it closes when the command closes it.
func (l *Localhost) release(s *supervisor, sock socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ofLocked(s).release(sock.inode)
}

func (own *sockets) release(inode uint64) {
	if held := own.held[inode]; held != nil {
		closeAll(held.fd)
		delete(own.held, inode)
	}
}

// vacate frees a port or a name that only our copy of a closed socket still takes up.
func (l *Localhost) vacate(claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, own := range l.commands {
		own.sweep(func(held *socket) bool { return held.claim == claim })
	}
}

// sweep releases those of the chosen sockets that their users have closed.
func (own *sockets) sweep(chosen func(*socket) bool) {
	open := map[int]map[string]bool{}
	for inode, held := range own.held {
		if !chosen(held) || held.user == 0 {
			continue
		}
		if open[held.user] == nil {
			open[held.user] = openFiles(held.user)
		}
		if !open[held.user][fmt.Sprintf("socket:[%d]", inode)] {
			own.release(inode)
		}
	}
}

func openFiles(pid int) map[string]bool {
	files := map[string]bool{}
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name, _ := os.Readlink(dir + entry.Name())
		files[name] = true
	}
	return files
}

// addServer notes that a socket has an address, at which other commands may reach it.
func (l *Localhost) addServer(s *supervisor, sock socket) error {
	cookie, err := unix.GetsockoptUint64(sock.fd, unix.SOL_SOCKET, unix.SO_COOKIE)
	if err != nil {
		return err
	}
	name, _ := unix.Getsockname(sock.fd)
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.ofLocked(s).held[sock.inode]; held != nil {
		held.claim = claimOf(name)
	}
	return l.registry.addServer(cookie, s.Network)
}

// areServers reports whether all the cookies belong to commands that have the same network as s.
func (l *Localhost) areServers(s *supervisor, cookies []uint64) bool {
	return !slices.ContainsFunc(cookies, func(cookie uint64) bool {
		mark := l.registry.markOf(cookie)
		return mark == 0 || mark != marks[s.Network]
	})
}

func (l *Localhost) forget(s *supervisor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.ofLocked(s)
	for inode := range own.held {
		own.release(inode)
	}
	delete(l.commands, s)
}
