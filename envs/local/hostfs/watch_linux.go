package hostfs

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// CanWatch says whether NewWatcher works on this system.
const CanWatch = true

// A Watcher waits for names to come or go in the folders above some paths.
type Watcher struct{ file *os.File }

// NewWatcher returns a Watcher, which must be closed.
func NewWatcher() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init", err)
	}
	return &Watcher{os.NewFile(uintptr(fd), "inotify")}, nil
}

// Add watches the folders above paths, and above where they lead, that exist now.
func (w *Watcher) Add(paths []machine.Path) error {
	const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR
	conn, err := w.file.SyscallConn()
	if err != nil {
		return err
	}
	known, dirs := resolver{}, map[machine.Path]bool{}
	for _, path := range paths {
		found, err := known.resolve(path)
		if err != nil {
			return err
		}
		for _, dir := range []machine.Path{path.Dir(), found.path.Dir()} {
			for ; !dirs[dir]; dir = dir.Dir() {
				dirs[dir] = true
			}
		}
	}
	// Outermost first: a folder that is made meanwhile is then either watched or announced.
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if closed := conn.Control(func(fd uintptr) { _, err = unix.InotifyAddWatch(int(fd), string(dir), events) }); closed != nil {
			return closed
		}
		if err != nil && !isMissing(err) {
			return pathError("watch", dir, err)
		}
	}
	return nil
}

// Wait returns once something may have changed, or with an error once w is closed.
func (w *Watcher) Wait() error {
	var events [4096]byte
	_, err := w.file.Read(events[:])
	return err
}

// Close ends Wait.
func (w *Watcher) Close() error { return w.file.Close() }
