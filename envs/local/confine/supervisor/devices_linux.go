package supervisor

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// DeviceFolder holds the user's terminals and shared memory. Landlock must grant
// nothing in it but Devices, and we open for a command what is its own.
const DeviceFolder machine.Path = "/dev"

// Devices can be read and written by every command.
var Devices = []machine.Path{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// inDeviceFolder leaves out what the layout opens or hides there, such as a workspace in /dev/shm.
func (s *supervisor) inDeviceFolder(path machine.Path) bool {
	if s.Mounted || !DeviceFolder.Contains(path) {
		return false
	}
	r := s.Layout.RuleFor(path)
	return r.Access == sandbox.CanRead && !DeviceFolder.Contains(r.Path)
}

func (s *supervisor) mayOpenInDeviceFolder(f file, flags int) bool {
	if f.kind() == unix.S_IFCHR {
		return slices.Contains(Devices, f.path) || f.makesTerminals() || s.terminals.has(f)
	}
	return s.canWrite(f) || flags&unix.O_TMPFILE == unix.O_TMPFILE && f.path == sharedMemory
}

// mayBeOursToRead guesses whether a path leads into DeviceFolder or ProcFolder.
// It spares most reads a walk; if it is wrong, Landlock refuses.
func (s *supervisor) mayBeOursToRead(path string) bool {
	return s.hasSharedMemory.Load() || !strings.HasPrefix(path, "/") || path == "/etc/mtab" ||
		strings.Contains(path, "/dev/") || strings.Contains(path, "/proc/")
}

// makesTerminals reports whether f is /dev/ptmx.
func (f file) makesTerminals() bool {
	return f.kind() == unix.S_IFCHR && f.stat.Rdev == unix.Mkdev(5, 2)
}

func terminalPath(number uint32) string { return fmt.Sprint("/dev/pts/", number) }

// terminals are the one that a command was given and those that it has made. A closed terminal's
// number and inode number go to the next, so we keep a handle, which shows when it is gone.
type terminals struct {
	mu      sync.Mutex
	handles map[machine.Path]int
}

func (t *terminals) add(path string) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.handles[machine.Path(path)]; ok {
		closeAll(old)
	}
	t.handles[machine.Path(path)] = fd
	return nil
}

// addPeer adds the terminal behind a newly opened /dev/ptmx.
func (t *terminals) addPeer(master int) error {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	return t.add(terminalPath(number))
}

func (t *terminals) has(f file) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var stat unix.Stat_t
	fd, ok := t.handles[f.path]
	return ok && unix.Fstat(fd, &stat) == nil && stat.Nlink > 0
}

func (t *terminals) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, fd := range t.handles {
		closeAll(fd)
	}
}

// openPeer stands in for TIOCGPTPEER, which opens a terminal through its master.
func (c *call) openPeer() error {
	info, err := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%d", c.thread, c.argument(0)))
	if err != nil || !strings.Contains(string(info), "\ntty-index:") {
		return errContinue
	}
	path := terminalPath(uint32(status(info).field("tty-index", 10)))
	return c.open(reference{dir: unix.AT_FDCWD, text: path}, c.argument(2), 0)
}

// terminal returns the path of the caller's controlling terminal.
func (c *call) terminal() (string, error) {
	const pseudoTerminals = 136 // their major number
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(int(c.thread)) + "/stat")
	if err != nil {
		return "", err
	}
	var state string
	var parent, group, session, device uint64
	afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
	if _, err := fmt.Sscan(afterName, &state, &parent, &group, &session, &device); err != nil || unix.Major(device) != pseudoTerminals {
		return "", unix.ENXIO
	}
	return terminalPath(unix.Minor(device)), nil
}
