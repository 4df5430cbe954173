package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file asks the kernel who listens where, as ss does. See sock_diag(7).

const (
	listening = 1 << unix.BPF_TCP_LISTEN
	anyState  = ^uint32(0)

	// The attributes of a Unix socket. Bit n of a request asks for attribute n.
	unixDiagName = 0
	unixDiagFile = 1
)

// CheckServers reports why commands could not be allowed to reach their own servers here.
func CheckServers() error {
	_, tcpErr := internetServers(unix.SOCK_STREAM, netip.AddrPort{})
	_, unixErr := unixServers(diagnose, unix.SOCK_STREAM, unixDiagName, nil)
	if tcpErr != nil || unixErr != nil {
		return errors.New("this kernel does not list its sockets (it needs tcp_diag and unix_diag)")
	}
	return nil
}

// inetSocketID is the kernel's struct inet_diag_sockid.
type inetSocketID struct {
	Port, _ [2]byte
	Host, _ [16]byte
	_       uint32
	Cookie  uint64
}

// internetServers returns the cookies of the sockets that might get what is sent to an address.
func internetServers(kind int, at netip.AddrPort) (cookies []uint64, err error) {
	request := struct { // struct inet_diag_req_v2
		Family, Protocol, _, _ uint8
		States                 uint32
		_                      inetSocketID
	}{Protocol: unix.IPPROTO_TCP, States: listening}
	if kind == unix.SOCK_DGRAM {
		request.Protocol, request.States = unix.IPPROTO_UDP, anyState
	}
	for _, request.Family = range []uint8{unix.AF_INET, unix.AF_INET6} {
		replies, err := diagnose(request)
		if err != nil {
			return nil, err
		}
		for _, reply := range replies {
			var found struct { // the start of struct inet_diag_msg
				_ uint32
				inetSocketID
			}
			if _, err := binary.Decode(reply, binary.NativeEndian, &found); err != nil {
				return nil, err
			}
			host := netip.AddrFrom16(found.Host).Unmap()
			if request.Family == unix.AF_INET {
				host = netip.AddrFrom4([4]byte(found.Host[:]))
			}
			if binary.BigEndian.Uint16(found.Port[:]) == at.Port() && (covers(host, at.Addr()) || covers(at.Addr(), host)) {
				cookies = append(cookies, found.Cookie)
			}
		}
	}
	return cookies, nil
}

// covers reports whether a socket that is bound to one address may get what is sent to another.
func covers(bound, other netip.Addr) bool {
	return bound == other || bound == netip.IPv6Unspecified() || bound == netip.IPv4Unspecified() && other.Is4()
}

// unixServers returns the cookies of the Unix sockets that take connections and have an attribute with this value.
func unixServers(ask func(request any) ([][]byte, error), kind int, attribute uint16, value []byte) (cookies []uint64, err error) {
	request := struct { // struct unix_diag_req
		Family          uint8
		_               [3]byte
		States, _, Show uint32
		_               uint64
	}{Family: unix.AF_UNIX, States: listening, Show: 1 << attribute}
	if kind == unix.SOCK_DGRAM {
		request.States = anyState
	}
	replies, err := ask(request)
	if err != nil {
		return nil, err
	}
	// A struct unix_diag_msg ends with the cookie. The attribute, if there is one, comes next.
	const cookieStart, attributeStart = 8, 16
	wanted := binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofNlAttr+len(value)))
	wanted = append(binary.NativeEndian.AppendUint16(wanted, attribute), value...)
	for _, reply := range replies {
		if bytes.HasPrefix(reply[attributeStart:], wanted) {
			cookies = append(cookies, binary.NativeEndian.Uint64(reply[cookieStart:]))
		}
	}
	return cookies, nil
}

// diagIdentity returns the struct unix_diag_vfs of a socket's file. It holds the
// device of the whole file system, which on Btrfs and overlays is not what stat gives.
func (c *call) diagIdentity(f file) ([]byte, error) {
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", f.fd))
	if err != nil {
		return nil, err
	}
	mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", c.thread))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(mounts)) {
		var mount, parent uint64
		var major, minor uint32
		if _, err := fmt.Sscanf(line, "%d %d %d:%d", &mount, &parent, &major, &minor); err == nil && mount == status(info).field("mnt_id", 10) {
			const minorBits = 20
			return binary.Append(nil, binary.NativeEndian, []uint32{uint32(status(info).field("ino", 10)), major<<minorBits | minor})
		}
	}
	return nil, unix.EACCES
}

// diagnose returns the kernel's description of each socket that a request matches.
func diagnose(request any) (replies [][]byte, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer closeAll(fd)
	return diagnoseOn(fd, request)
}

// diagnoseOn asks about the network in which fd was made.
func diagnoseOn(fd int, request any) (replies [][]byte, err error) {
	var message bytes.Buffer
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
	if err := errors.Join(binary.Write(&message, binary.NativeEndian, header), binary.Write(&message, binary.NativeEndian, request)); err != nil {
		return nil, err
	}
	if _, err := unix.Write(fd, message.Bytes()); err != nil {
		return nil, err
	}
	for {
		buffer := make([]byte, 32<<10)
		n, from, err := unix.Recvfrom(fd, buffer, 0)
		if err != nil {
			return nil, err
		}
		if sender, ok := from.(*unix.SockaddrNetlink); !ok || sender.Pid != 0 { // only the kernel is believed
			continue
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if m.Header.Type != unix.NLMSG_DONE && m.Header.Type != unix.NLMSG_ERROR {
				replies = append(replies, m.Data)
			} else if code := int32(binary.NativeEndian.Uint32(m.Data)); code != 0 {
				return nil, unix.Errno(-code)
			} else {
				return replies, nil
			}
		}
	}
}
