package confine

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/testrig"
)

// The test binary doubles as the program that confined scripts use for sockets.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "socket" {
		if err := useSocket(os.Args[2], os.Args[3]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	testrig.Main(m)
}

// useSocket connects to an address. With own-NETWORK it listens there first,
// and with serve-NETWORK it prints where it listens and waits for a visitor.
func useSocket(how, address string) error {
	role, network, listens := strings.Cut(how, "-")
	if how == "unixgram" { // without connecting
		fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return syscall.Sendto(fd, []byte("confined"), 0, &syscall.SockaddrUnix{Name: address})
	} else if !listens {
		conn, err := net.Dial(how, address)
		if err == nil && how == "udp" {
			_, err = conn.Write([]byte("confined"))
		}
		return err
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	defer listener.Close()
	if role == "own" {
		return useSocket(network, listener.Addr().String())
	}
	fmt.Println(listener.Addr())
	_, err = listener.Accept()
	return err
}

func at(dir string, names ...string) (paths []machine.Path) {
	for _, name := range names {
		paths = append(paths, machine.Path(dir).Resolve(name))
	}
	return paths
}
