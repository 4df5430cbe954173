// Package listeners reads from /proc who listens on a TCP port of localhost. Without /proc it finds nothing.
package listeners

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Listener is a socket that takes connections to 127.0.0.1 or ::1.
type Listener struct {
	Address netip.AddrPort
	inode   string
}

// OnPort returns those on a port, in the network that a process is in.
func OnPort(pid int, port uint16) []Listener {
	return slices.DeleteFunc(inNetworkOf(pid), func(l Listener) bool { return l.Address.Port() != port })
}

func inNetworkOf(pid int) (found []Listener) {
	const addressField, stateField, inodeField, listening = 1, 3, 9, "0A"
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, name))
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) <= inodeField || fields[stateField] != listening {
				continue
			}
			address := parseAddress(fields[addressField])
			if host := address.Addr(); host.IsUnspecified() || host == netip.IPv6Loopback() || host == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
				found = append(found, Listener{address, fields[inodeField]})
			}
		}
	}
	return found
}

// parseAddress reads HOST:PORT in hexadecimal, where the host is words in the machine's byte order.
func parseAddress(text string) netip.AddrPort {
	hostText, portText, _ := strings.Cut(text, ":")
	host, _ := hex.DecodeString(hostText)
	for i := 0; i+4 <= len(host); i += 4 {
		binary.NativeEndian.PutUint32(host[i:], binary.BigEndian.Uint32(host[i:]))
	}
	addr, _ := netip.AddrFromSlice(host)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
