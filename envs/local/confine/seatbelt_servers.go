package confine

import (
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// servers are what listens on this machine as a command starts.
type servers struct {
	ports   []int // TCP, on any address
	sockets []machine.Path
}

// findServers reads them from what netstat returns, which is the output of macOS's `netstat -an`.
// It returns nil unless that shows two servers which it starts for the purpose, because
// macOS gives some processes an empty table and no error.
func findServers(netstat func() ([]byte, error)) *servers {
	dir, err := os.MkdirTemp("/tmp", "agent-sidecar-")
	if err != nil {
		return nil
	}
	defer func() { _ = os.RemoveAll(dir) }()
	socket, err := net.Listen("unix", dir+"/s")
	if err != nil {
		return nil
	}
	defer socket.Close()
	port, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil
	}
	defer port.Close()

	table, err := netstat()
	found := parseNetstat(string(table))
	ownPort, ownSocket := slices.Index(found.ports, port.Addr().(*net.TCPAddr).Port), slices.Index(found.sockets, machine.Path(dir+"/s"))
	if err != nil || ownPort < 0 || ownSocket < 0 {
		return nil
	}
	found.ports = slices.Delete(found.ports, ownPort, ownPort+1)
	found.sockets = socketsNear(slices.Delete(found.sockets, ownSocket, ownSocket+1))
	return &found
}

func parseNetstat(table string) (found servers) {
	for line := range strings.Lines(table) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 6 && strings.HasPrefix(fields[0], "tcp") && fields[5] == "LISTEN":
			local := fields[3] // such as 127.0.0.1.5432 or *.80
			if port, err := strconv.Atoi(local[strings.LastIndexByte(local, '.')+1:]); err == nil {
				found.ports = append(found.ports, port)
			}
		case len(fields) >= 9 && (fields[1] == "stream" || fields[1] == "dgram") && fields[8][0] == '/':
			found.sockets = append(found.sockets, machine.Path(strings.TrimSuffix(line[strings.IndexByte(line, '/'):], "\n")))
		}
	}
	slices.Sort(found.ports)
	slices.Sort(found.sockets)
	return servers{slices.Compact(found.ports), slices.Compact(found.sockets)}
}

// socketsNear returns where the sockets that were bound to names are now. One that has
// been renamed, as ssh's ControlMaster is, is listed by its old name.
func socketsNear(names []machine.Path) (sockets []machine.Path) {
	searched := map[machine.Path]bool{}
	for _, name := range names {
		if _, err := os.Lstat(string(name)); err == nil {
			sockets = append(sockets, sandbox.FollowLinks(name))
		} else if dir := name.Dir(); !searched[dir] {
			searched[dir] = true
			entries, _ := os.ReadDir(string(dir))
			for _, entry := range entries {
				if entry.Type() == fs.ModeSocket {
					sockets = append(sockets, sandbox.FollowLinks(dir.Resolve(entry.Name())))
				}
			}
		}
	}
	return sockets
}
