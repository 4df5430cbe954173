package tree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
)

// What processes that have ended may leave behind, in all.
const (
	maxLeftBehind      = 8
	maxLeftBehindBytes = storeBudget + 256<<20 // a full store, with its journals
)

const (
	lockName   = "lock"
	neededName = "needed"
	// settleTime is more than it takes a thread to store a Checkpoint that it was handed.
	settleTime = time.Minute
)

// A holding is the folder of one Index, with its store and its journals. It outlasts a kill, so that
// another process can recover what a command changed. Its lock file is locked while the Index is open.
type holding struct {
	dir string // empty without a state folder

	mu   sync.Mutex // guards the rest
	lock *os.File
	// needed says that a file of that name exists. Without it, the folder is of no use after a kill.
	needed bool
	// abandoned means that a client has gone without its Checkpoint, so the folder stays even after Close.
	abandoned bool
	closed    bool
}

// create returns a new, empty file in the folder.
func (h *holding) create(name string) (*os.File, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dir == "" || h.closed {
		return nil, errNoRoom
	}
	if h.lock == nil {
		if err := h.openLocked(); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(filepath.Join(h.dir, name), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
}

func (h *holding) openLocked() error {
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(h.dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // where locks do not work, no other process can take one either
	h.lock = lock
	return lock.Truncate(1) // an empty one is about to be locked
}

// setNeeded says whether a kill from now on would leave something to recover.
func (h *holding) setNeeded(needed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch path := filepath.Join(h.dir, neededName); {
	case h.lock == nil || needed == h.needed:
	case needed:
		h.needed = os.WriteFile(path, nil, 0o600) == nil
	case !h.abandoned:
		h.needed = os.Remove(path) != nil
	}
}

func (h *holding) abandon() {
	h.mu.Lock()
	h.abandoned = true
	h.mu.Unlock()
	h.setNeeded(true)
}

func (h *holding) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed = true; h.lock == nil {
		return
	}
	if !h.abandoned {
		_ = os.RemoveAll(h.dir) // or a later sweep does
	}
	_ = unix.Flock(int(h.lock.Fd()), unix.LOCK_UN) // a child that is being forked shares the descriptor
	_ = h.lock.Close()
	h.lock = nil
}

// all returns the folders of every Index that shares the state folder, open or not.
func (h *holding) all() (dirs []string) {
	if h.dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Dir(h.dir))
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(filepath.Dir(h.dir), entry.Name()))
	}
	return dirs
}

// sweep removes what other processes have left behind, but for the latest that may be needed.
func (h *holding) sweep() {
	var left []leftBehind
	for _, dir := range h.all() {
		if found, ended := inspect(dir); ended {
			left = append(left, found)
		}
	}
	slices.SortFunc(left, func(a, b leftBehind) int { return b.written.Compare(a.written) })
	count, size := 0, int64(0)
	for _, l := range left {
		if l.needed && time.Since(l.written) < machine.RecoveryTime && count < maxLeftBehind && size+l.size <= maxLeftBehindBytes {
			count, size = count+1, size+l.size
		} else {
			_ = os.RemoveAll(l.dir)
		}
	}
}

type leftBehind struct {
	dir     string
	size    int64
	written time.Time
	needed  bool
}

// inspect describes a holding, and reports whether its process has ended.
func inspect(dir string) (found leftBehind, ended bool) {
	found.dir = dir
	locked := false // at some time
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found.size, found.needed = found.size+info.Size(), found.needed || entry.Name() == neededName
			locked = locked || entry.Name() == lockName && info.Size() > 0
			if info.ModTime().After(found.written) {
				found.written = info.ModTime()
			}
		}
	}
	if !locked {
		info, err := os.Stat(dir)
		return found, err == nil && time.Since(info.ModTime()) > settleTime
	}
	lock, err := os.Open(filepath.Join(dir, lockName))
	if err != nil {
		return found, false
	}
	return found, errors.Join(unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB), lock.Close()) == nil
}
