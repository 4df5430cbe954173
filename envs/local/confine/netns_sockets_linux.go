package confine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/forward"
	"agent-sidecar/envs/local/confine/entry"
	"agent-sidecar/envs/local/listeners"
	"agent-sidecar/internal/sandbox"
)

// A socket belongs to the network in which it was made, whoever holds it. A program with
// threads cannot enter a sandbox's network, so a helper makes sockets there, a batch at a time.
const socketBatch = 32

var (
	// ownNetwork is that of this executor's commands, once bubblewrap has been found to work.
	ownNetwork atomic.Pointer[sharedNetwork]
	// otherNetwork is the last one of another executor's in which a server was found.
	otherNetwork atomic.Pointer[sharedNetwork]
)

// spareSockets are a network's unused TCP sockets.
type spareSockets struct {
	mu       sync.Mutex
	byFamily map[int][]*os.File
}

func (n *sharedNetwork) dial(ctx context.Context, port uint16) (*net.TCPConn, error) {
	return forward.Dial(ctx, net.Dialer{Control: n.swapSocket}, port)
}

// listenOn listens on IPv4 and, where there is any, IPv6.
func (n *sharedNetwork) listenOn(port uint16) (found []*net.TCPListener, _ error) {
	config := net.ListenConfig{Control: n.swapSocket}
	for i, host := range forward.Localhost {
		listener, err := config.Listen(context.Background(), "tcp", netip.AddrPortFrom(host, port).String())
		switch {
		case err == nil:
			found = append(found, listener.(*net.TCPListener))
		case i == 0:
			return nil, err
		case errors.Is(err, syscall.EADDRINUSE):
			return nil, errors.Join(err, found[0].Close())
		}
	}
	return found, nil
}

// swapSocket puts one of this network's sockets in the place of one that package net is about to use.
func (n *sharedNetwork) swapSocket(network, _ string, raw syscall.RawConn) error {
	family := unix.AF_INET
	if network == "tcp6" {
		family = unix.AF_INET6
	}
	socket, err := n.takeSocket(family)
	if err != nil {
		return fmt.Errorf("enter the sandbox's network: %w", err)
	}
	defer socket.Close()
	controlErr := raw.Control(func(fd uintptr) {
		err = errors.Join(unix.Dup3(int(socket.Fd()), int(fd), unix.O_CLOEXEC), unix.SetNonblock(int(fd), true),
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	})
	return errors.Join(controlErr, err)
}

func (n *sharedNetwork) takeSocket(family int) (_ *os.File, err error) {
	n.spare.mu.Lock()
	defer n.spare.mu.Unlock()
	sockets := n.spare.byFamily[family]
	if len(sockets) == 0 {
		launcher := append(n.enter(), n.bwrap, "--unshare-user")
		if sockets, err = filesFromHelper(n.nsenter, launcher, socketBatch, socketsMode, strconv.Itoa(family)); err != nil {
			return nil, err
		}
	}
	if n.spare.byFamily == nil {
		n.spare.byFamily = map[int][]*os.File{}
	}
	n.spare.byFamily[family] = sockets[1:]
	return sockets[0], nil
}

// filesFromHelper runs a helper under bwrap, whose arguments launcher begins, and returns the files that it sends.
func filesFromHelper(program string, launcher []string, count int, args ...string) ([]*os.File, error) {
	argv := slices.Concat(launcher, []string{"--ro-bind", "/", "/", "--tmpfs", "/dev"}, linkHelper("3"), []string{"--", helperName}, args)
	return askForFiles(program, argv, count)
}

// askForFiles runs a program that starts a helper, and returns the files that the helper sends.
// It inherits our own binary as descriptor 3, the socket to send on as 4, and then the given files.
func askForFiles(program string, argv []string, count int, given ...*os.File) ([]*os.File, error) {
	self, err := os.Open(selfProgram)
	if err != nil {
		return nil, err
	}
	defer self.Close()
	ours, theirs, err := socketPair(unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()

	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program)
	cmd.Args, cmd.Dir, cmd.Env, cmd.ExtraFiles = argv, "/", []string{}, append([]*os.File{self, theirs}, given...)
	if err := runQuietly(cmd); err != nil {
		return nil, err
	}
	files, err := receiveFiles(int(ours.Fd()), count)
	if err != nil {
		return nil, fmt.Errorf("receive files from the sandbox's helper: %w", err)
	}
	return files, nil
}

// sendSockets is the helper's half of takeSocket.
func sendSockets(familyNumber string) error {
	family, err := strconv.Atoi(familyNumber)
	sockets := make([]int, socketBatch)
	for i := 0; i < len(sockets) && err == nil; i++ {
		sockets[i], err = unix.Socket(family, unix.SOCK_STREAM, 0)
	}
	if err != nil {
		return err
	}
	return unix.Sendmsg(helperChannel, []byte{0}, unix.UnixRights(sockets...), nil, 0)
}

// networksWithServer returns a process folder for each of this user's sandbox networks in which
// something listens on port. They may be another executor's, as they are for `agent-sidecar forward`.
func networksWithServer(port uint16) (processes []string) {
	own, _ := os.Readlink("/proc/self/ns/net")
	seen := map[string]bool{own: true}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		dir := "/proc/" + e.Name()
		network, err := os.Readlink(dir + "/ns/net")
		if err != nil || seen[network] || !inOurSandbox(dir) {
			continue
		}
		if seen[network] = true; len(listeners.OnPort(pid, port)) > 0 {
			processes = append(processes, dir)
		}
	}
	return processes
}

func inOurSandbox(process string) bool {
	var link unix.Stat_t
	return unix.Lstat(process+"/root"+entry.Name, &link) == nil && int(link.Uid) == os.Getuid()
}

func dialOtherNetwork(ctx context.Context, port uint16) (*net.TCPConn, error) {
	if last := otherNetwork.Load(); last != nil {
		if conn, err := last.dial(ctx, port); err == nil {
			return conn, nil
		}
	}
	processes := networksWithServer(port)
	if len(processes) == 0 {
		return nil, syscall.ECONNREFUSED
	} else if len(processes) > 1 {
		return nil, fmt.Errorf("%d sandboxes have a server on port %d; forward it from the thread that started it", len(processes), port)
	}
	n, err := networkOf(processes[0])
	if err != nil {
		return nil, fmt.Errorf("enter the sandbox's network: %w", err)
	}
	otherNetwork.Store(n) // the collector closes the files of the one before, which a dial may still be using
	return n.dial(ctx, port)
}

func networkOf(process string) (*sharedNetwork, error) {
	// The probe has chosen the programs. One that a command has planted since must not run.
	b, err := findBackend(sandbox.Bubblewrap)
	if err != nil {
		return nil, err
	}
	own := ownNetwork.Load()
	if own == nil {
		return nil, errors.New(b.Caveat)
	}
	network, err := os.Open(process + "/ns/net")
	if err != nil {
		return nil, err
	}
	return own.adopt(network)
}
