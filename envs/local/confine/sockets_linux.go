package confine

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// publicSockets returns the folders whose servers only look up users and, where the network is open, hosts.
func publicSockets(network sandbox.Reach) []machine.Path {
	dirs := []machine.Path{"/run/nscd", "/run/systemd/userdb", "/var/lib/sss/pipes/nss"}
	if network == sandbox.Open {
		dirs = append(dirs, "/run/systemd/resolve")
	}
	return dirs
}

// outsideSockets returns the Unix sockets on which something outside the sandbox
// listens. A read-only mount does not stop a connection, and behind these
// sockets are executors, editors, container engines and ssh sessions, all of
// which run commands on request.
func outsideSockets(network sandbox.Reach) (sockets []machine.Path) {
	harmless := append(publicSockets(network), "/dev") // the sandbox has its own
	add := func(name machine.Path) bool {
		info, err := os.Stat(string(name))
		if !errors.Is(err, fs.ErrPermission) && (err != nil || info.Mode().Type() != fs.ModeSocket) {
			return false
		}
		// An owner can change the mode that keeps it out.
		if name = sandbox.FollowLinks(name); !slices.ContainsFunc(harmless, func(dir machine.Path) bool { return dir.Contains(name) }) && (err != nil || sandbox.IsOurs(name) || unix.Access(string(name), unix.W_OK) == nil) {
			sockets = append(sockets, name)
		}
		return true
	}

	// The kernel does not list sockets that were mounted into a container, and
	// lists a renamed one, such as that of ssh's ControlMaster, by its old name.
	add(machine.Path(os.Getenv("SSH_AUTH_SOCK")))
	folders := []machine.Path{"/run"}
	table, _ := os.ReadFile("/proc/net/unix")
	for _, name := range boundPaths(string(table)) {
		if !add(name) {
			if !slices.Contains(folders, name.Dir()) {
				folders = append(folders, name.Dir())
			}
		}
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(string(folder))
		for _, entry := range entries {
			if entry.Type() == fs.ModeSocket {
				add(folder.Resolve(entry.Name()))
			}
		}
	}
	return sockets
}

// boundPaths returns the absolute paths in /proc/net/unix, each once.
func boundPaths(table string) (paths []machine.Path) {
	for line := range strings.Lines(table) {
		if start := strings.IndexAny(line, "/@"); start > 0 && line[start-1:start+1] == " /" {
			paths = append(paths, machine.Path(strings.TrimSuffix(line[start:], "\n")))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
