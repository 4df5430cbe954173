package supervisor

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/guard"
	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/unixsocket"
)

// A call that waits, as for a FIFO, keeps its thread. Past maxThreads, further calls queue.
const maxThreads = 256

// Config describes one command's sandbox, and how much of it Landlock enforces.
type Config struct {
	Layout sandbox.Layout
	// Profile, which is resolved, tells the user's temporary files from those of commands.
	Profile sandbox.Profile
	// RefusedInTemp hears of each name in a temporary folder that is kept for the user's programs.
	RefusedInTemp func(machine.Path)
	// IsSetting reports a path that must not be written, though the Layout allows it. See [sandbox.Profile.TopSettings].
	IsSetting func(path machine.Path, mayHoldMore bool) bool
	// Author, if set, records the command's changes.
	Author *ledger.Author
	// Sentry, if set, judges what the user's tools would run unasked. It needs an Author.
	Sentry *guard.Sentry
	// Mounted says that bubblewrap confines the command, and not Landlock.
	Mounted bool
	// PublicSockets are the folders whose Unix sockets any command may connect to.
	PublicSockets []machine.Path
	// Delegated are the writable folders in which Landlock grants no change.
	Delegated []machine.Path
	// GuardReads says that nothing else keeps the command from reading some hidden path.
	GuardReads bool
	// GuardSignals says that Landlock lets the command signal any process of the user's.
	GuardSignals bool

	Network   sandbox.Reach
	Proxy     netip.AddrPort // if Network is Proxied
	Localhost *Localhost

	// Unprivileged runs f on a thread that has no more rights than the command.
	Unprivileged func(f func() error) error
	// OpenInNamespace opens a file from within a user namespace, if Mounted.
	OpenInNamespace func(namespace int, handle string, flags int) (*os.File, error)
	// BindBelow binds a Unix socket to a name, which starts at dir, and fails unless it ends up below dir.
	BindBelow func(socket, dir int, name string) error
}

// A supervisor answers the calls of one command and all its descendants.
type supervisor struct {
	Config
	lookup   sandbox.Lookup
	handlers map[uint32]handler
	sessions sync.Map // the IDs of the command's sessions

	terminals       terminals
	made            sync.Map // the inodes that it has made in shared memory, and of its message queues
	hasSharedMemory atomic.Bool
	objects         sync.Map   // its ipcObjects
	queues          sync.Map   // the names of its message queues
	ipcMu           sync.Mutex // held while an object or a queue is made or removed

	// firstSession is the one in which the command started.
	firstSession int
	// diag lists the sockets in a Mounted command's network.
	diag   int
	diagMu sync.Mutex

	listener int
	threads  atomic.Int32
	stopped  *os.File // readable once the supervision is over
}

// Start supervises the process that will pass channel to [Attach], until stop is
// closed. From then on, every call that needs a supervisor fails.
func Start(config Config) (channel, stop *os.File, err error) {
	s := &supervisor{Config: config, lookup: config.Layout.Lookup(), handlers: map[uint32]handler{}, diag: -1}
	s.terminals.handles = map[machine.Path]int{}
	for _, t := range config.traps() {
		s.handlers[t.number] = t.handle
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	if s.stopped, stop, err = os.Pipe(); err != nil {
		closeAll(pair[:]...)
		return nil, nil, err
	}
	go func() {
		s.listener = s.receiveListener(pair[0])
		closeAll(pair[0])
		s.threads.Add(1)
		s.serve()
	}()
	return os.NewFile(uintptr(pair[1]), "supervisor"), stop, nil
}

// Attach hands the calling thread's listener to its supervisor, and checks that it gets answers.
func Attach(channel, listener int) error {
	err := unix.Sendmsg(channel, []byte{0}, unix.UnixRights(listener), nil, 0)
	if closeAll(listener); err != nil {
		return err
	}
	_, _ = unix.Setsid() // it should lead one already, which the supervisor learns from this
	if session, _ := unix.Getsid(0); session != os.Getpid() {
		return errors.New("the command does not lead its own session")
	}
	if err := unix.Chmod("", 0); !errors.Is(err, unix.ENOENT) {
		return errors.New("the executor may not read its commands' memory through /proc; kernel.yama.ptrace_scope must be 0 or 1")
	}
	return nil
}

// receiveListener returns -1 if the command never starts.
func (s *supervisor) receiveListener(channel int) int {
	if !s.awaitInput(channel) {
		return -1
	}
	control := unixsocket.ControlFor(2)
	_, n, _, _, err := unix.Recvmsg(channel, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return -1
	}
	fds := unixsocket.Descriptors(control[:n])
	if len(fds) == 0 {
		return -1
	}
	if len(fds) > 1 {
		s.diag = fds[1]
	}
	// Since Linux 6.6 this keeps both sides of a call on one CPU, which is much faster.
	_ = unix.IoctlSetInt(fds[0], unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return fds[0]
}

// awaitInput reports false once there can be none, or the supervision is over.
func (s *supervisor) awaitInput(fd int) bool {
	for fd >= 0 {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(s.stopped.Fd()), Events: unix.POLLIN}}
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return fds[0].Revents&unix.POLLIN != 0 && fds[1].Revents == 0
		}
	}
	return false
}

// serve answers one call after another, which is fastest, until it has to hand that job to another thread.
func (s *supervisor) serve() {
	_ = s.Unprivileged(func() error {
		for c := s.receive(); c != nil; c = s.receive() {
			if hasEvent(s.listener) {
				c.handOver()
			}
			if c.answer(s.handlers[c.number]); c.handedOver {
				break
			}
		}
		return nil
	})
	if s.threads.Add(-1) == 0 {
		closeAll(s.listener, s.diag)
		_ = s.stopped.Close()
		s.Localhost.forget(s)
		s.terminals.close()
		s.removeSharedMemory()
		s.removeIPC()
	}
}

// handOver keeps further calls from waiting for this one.
func (c *call) handOver() {
	if !c.handedOver && c.threads.Load() < maxThreads {
		c.handedOver = true
		c.threads.Add(1)
		go c.serve()
	}
}

// hasEvent reports whether fd is readable or has been hung up.
func hasEvent(fd int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0
}

// receive returns nil when no more calls will come.
func (s *supervisor) receive() *call {
	for s.awaitInput(s.listener) {
		c := &call{supervisor: s, proc: -1}
		switch _, err := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)); {
		case err == nil:
			if s.firstSession == 0 { // the first call comes before the command runs
				s.firstSession, _ = unix.Getsid(int(c.thread))
			}
			return c
		case !errors.Is(err, unix.ENOENT): // which means that a signal took the call back
			return nil
		}
	}
	return nil
}

func (s *supervisor) ioctl(request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		switch result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(argument)); errno {
		case 0:
			return int(result), nil
		case unix.EINTR:
		default:
			return -1, errno
		}
	}
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
