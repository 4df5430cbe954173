package supervisor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/confine/seccomp"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// This file has what differs under bubblewrap. Every path is looked up among the command's own mounts,
// which keep us in bounds as they would keep it. But they let it write its workspace, so no change may continue.

// firstProcess is bwrap's own in the sandbox. It has no supervisor, so the command must not control it.
const firstProcess = 1

func mountedBans() []seccomp.Rule {
	call, argument := seccomp.Number, seccomp.Argument
	rules := []seccomp.Rule{
		seccomp.Ban(call.Is(unix.SYS_PTRACE), argument(1).Is(firstProcess)),
		seccomp.Ban(call.Is(unix.SYS_PROCESS_VM_WRITEV), argument(0).Is(firstProcess)),
	}
	// With a user namespace, these would give files other paths, and an overlay would write them unseen.
	for _, number := range []uint32{unix.SYS_MOUNT, unix.SYS_PIVOT_ROOT, unix.SYS_MOVE_MOUNT} {
		rules = append(rules, seccomp.Ban(call.Is(number)))
	}
	return rules
}

func mountedTraps() []trap {
	return []trap{on(unix.SYS_CONNECT, (*call).connectMounted), on(unix.SYS_BIND, (*call).bindMounted)}
}

// refusal is the answer to a change that is not for us to make.
func (s *supervisor) refusal() error {
	if s.Mounted {
		return unix.EROFS
	}
	return errContinue
}

// isPrivate reports a path that the sandbox has a version of its own of.
func (s *supervisor) isPrivate(path machine.Path) bool {
	return s.Mounted && (DeviceFolder.Contains(path) && !DeviceFolder.Contains(s.Layout.RuleFor(path).Path) ||
		ProcFolder.Contains(path) && procOwner(path) != firstProcess)
}

// innerID returns the caller's number in the sandbox's /proc, from the field NStgid or NSpid.
func (s status) innerID(name string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	line, _, _ := strings.Cut(rest, "\n")
	_, inner, _ := strings.Cut(line, "\t")
	inner, _, _ = strings.Cut(inner, "\t")
	return inner
}

// mountedTerminal is terminal for a command whose own terminals have numbers that the user's have too.
func (c *call) mountedTerminal() (string, error) {
	path, err := c.terminal()
	if session, _ := unix.Getsid(int(c.thread)); err != nil || session == c.firstSession {
		return path, err
	}
	f, err := c.file(reference{text: path})
	return f.handle(), err
}

// takeSocket returns our own descriptor for the socket in the first argument.
func (c *call) takeSocket() (sock socket, err error) {
	process, err := c.keep(unix.PidfdOpen(c.status().process(), 0))
	if err != nil || c.checkWaiting() != nil {
		return sock, unix.ESRCH
	}
	if sock.fd, err = c.keep(unix.PidfdGetfd(process, c.argument(0), 0)); err != nil {
		return sock, err
	}
	if sock.family, err = unix.GetsockoptInt(sock.fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil {
		return sock, err
	}
	sock.kind, err = unix.GetsockoptInt(sock.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return sock, err
}

// bindMounted is there for Unix sockets, whose file is judged like any other. No call may continue, since
// the caller could swap in such a socket.
func (c *call) bindMounted() error {
	sock, err := c.takeSocket()
	if err != nil {
		return err
	}
	a, err := c.address()
	if err != nil {
		return err
	}
	if sock.family == unix.AF_UNIX && c.Network == sandbox.Open { // its servers are in the same network as the user's
		if err := c.Localhost.addServer(c.supervisor, sock); err != nil {
			return err
		}
	}
	if sock.family == unix.AF_UNIX && a.path().text != "" {
		return c.bindFile(sock, a.path())
	}
	return a.use(unix.SYS_BIND, sock)
}

// connectMounted leaves other families to the sandbox's network, which the socket belongs to.
func (c *call) connectMounted() error {
	sock, err := c.takeSocket()
	if err != nil {
		return err
	}
	a, err := c.address()
	if err == nil && sock.family == unix.AF_UNIX && a.family() != unix.AF_UNSPEC {
		a, err = c.ownUnixServer(sock, a)
	}
	if err != nil {
		return err
	}
	return c.dial(sock, a)
}

func (s *supervisor) isPublicSocket(path machine.Path) bool {
	return slices.ContainsFunc(s.PublicSockets, func(dir machine.Path) bool { return dir.Contains(path) })
}

// checkUnixServers refuses unless only confined commands listen on the sockets that have an attribute with this value.
func (c *call) checkUnixServers(kind int, attribute uint16, value []byte) error {
	if !c.Mounted || c.Network == sandbox.Open {
		return c.checkServers(unixServers(diagnose, kind, attribute, value))
	}
	// All in the sandbox's own network are commands'. Files can share an identity on Btrfs, so we look outside too.
	if outside, err := unixServers(diagnose, kind, attribute, value); attribute == unixDiagFile && (err != nil || len(outside) > 0) {
		return unix.EACCES
	}
	c.diagMu.Lock()
	defer c.diagMu.Unlock()
	inside, err := unixServers(func(request any) ([][]byte, error) { return diagnoseOn(c.diag, request) }, kind, attribute, value)
	if err == nil && len(inside) == 0 {
		return unix.ECONNREFUSED
	}
	return err
}

func (f file) mapsIDs() bool {
	return ProcFolder.Contains(f.path) && (f.path.Base() == "uid_map" || f.path.Base() == "gid_map")
}

// reopenIDMap serves a program with a sandbox of its own, such as a browser. The kernel
// takes the map of a user namespace only from a descriptor that was opened in the one above.
func (c *call) reopenIDMap(f file, flags int) (int, error) {
	handle, err := c.file(reference{text: string(f.path.Dir().Resolve("ns/user"))})
	if err != nil {
		return -1, err
	}
	namespace, err := c.keep(unix.Open(handle.handle(), unix.O_RDONLY|unix.O_CLOEXEC, 0))
	if err != nil {
		return -1, err
	}
	above, err := c.keep(unix.IoctlRetInt(namespace, unix.NS_GET_PARENT))
	if err != nil {
		return -1, err
	}
	c.handOver()
	opened, err := c.OpenInNamespace(above, f.handle(), flags)
	if err != nil {
		return -1, err
	}
	defer opened.Close()
	return c.keep(duplicate(int(opened.Fd())))
}

// selfIn returns what the link "self" or "thread-self" in /proc holds for the caller.
func (c *call) selfIn(name string) string {
	s := c.status()
	process, thread := strconv.Itoa(s.process()), strconv.Itoa(int(c.thread))
	if c.Mounted {
		process, thread = s.innerID("NStgid"), s.innerID("NSpid")
	}
	if name == "self" {
		return process
	}
	return fmt.Sprintf("%s/task/%s", process, thread)
}
