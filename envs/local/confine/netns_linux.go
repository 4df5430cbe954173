package confine

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/unixsocket"
)

// A sharedNetwork is a network namespace with nothing in it but a loopback
// interface and the proxy's listener. All proxied commands join it, so one can
// talk to the server that another started, and none has to start a helper.
type sharedNetwork struct {
	nsenter, bwrap      string
	listener, user, net *os.File
	spare               spareSockets
}

// newSharedNetwork has bwrap create the namespaces, and a helper inside them
// send back the descriptors that keep them alive.
func newSharedNetwork(bwrap string) (*sharedNetwork, error) {
	nsenter, err := findProgram("nsenter")
	if err != nil {
		return nil, errors.New("nsenter is not installed")
	}
	files, err := filesFromHelper(bwrap, []string{bwrap, "--unshare-user", "--unshare-net"}, 3, networkMode)
	if err != nil {
		return nil, err
	}
	return &sharedNetwork{nsenter: nsenter, bwrap: bwrap, listener: files[0], user: files[1], net: files[2]}, nil
}

func socketPair(kind int) (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(pair[0]), "sandbox"), os.NewFile(uintptr(pair[1]), "sandbox"), nil
}

func receiveFiles(socket, count int) (files []*os.File, err error) {
	control := unixsocket.ControlFor(count)
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	fds := unixsocket.Descriptors(control[:n])
	if len(fds) != count {
		return nil, fmt.Errorf("got %d of %d descriptors", len(fds), count)
	}
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "network"))
	}
	return files, nil
}

// sendNetwork is the helper's half of newSharedNetwork. It exits right after.
func sendNetwork() error {
	listener, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	user, userErr := unix.Open("/proc/self/ns/user", unix.O_RDONLY, 0)
	network, networkErr := unix.Open("/proc/self/ns/net", unix.O_RDONLY, 0)
	if err := errors.Join(userErr, networkErr,
		unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}),
		unix.Listen(listener, unix.SOMAXCONN),
	); err != nil {
		return err
	}
	return unix.Sendmsg(helperChannel, []byte{0}, unix.UnixRights(listener, user, network), nil, 0)
}

func (n *sharedNetwork) listen() (net.Listener, error) { return net.FileListener(n.listener) }

func (n *sharedNetwork) program() string {
	if n == nil {
		return ""
	}
	return n.nsenter
}

// enter returns the arguments with which program runs a command in this network. BusyBox's
// nsenter knows only the short options, and has to be called by that name.
func (n *sharedNetwork) enter() []string {
	held := func(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }
	return []string{"nsenter", "--preserve-credentials", "-U" + held(n.user), "-n" + held(n.net), "--"}
}
