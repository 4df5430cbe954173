package guard

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A trail is the folders in which a command has changed something, as its supervisor reports them.
// It is safe for concurrent use, and its zero value is empty.
type trail struct {
	mu      sync.Mutex
	folders map[machine.Path]visit
	pruneAt int
}

// A visit says how closely a folder has to be looked at.
type visit struct {
	depth depth
	at    time.Time
}

type depth int

const (
	passed   depth = iota + 1 // a file below it has changed, which a repository here may name as a hook
	landmark                  // it has an entry with the name of a trigger
	moved                     // it has come from elsewhere, and may hold anything
)

// noteFile records a change of path, which lies below top.
func (t *trail) noteFile(top, path machine.Path) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; path != top; path = path.Dir() {
		d := passed
		if sandbox.IsLandmark(path.Base()) {
			d = landmark
		}
		t.noteLocked(path.Dir(), d)
	}
}

func (t *trail) noteMove(to machine.Path) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteLocked(to, moved)
}

func (t *trail) noteLocked(dir machine.Path, d depth) {
	known := t.folders[dir]
	if known.depth >= d && d != moved {
		return
	}
	if len(t.folders) >= t.pruneAt {
		t.pruneLocked()
	}
	t.folders[dir] = visit{d, time.Now()}
}

// pruneLocked forgets the folders that are gone, so that a command which runs for days holds no more than the disk does.
func (t *trail) pruneLocked() {
	const (
		minSize = 10_000
		minAge  = time.Minute // a move is noted before it is made
	)
	if t.folders == nil {
		t.folders = map[machine.Path]visit{}
	}
	maps.DeleteFunc(t.folders, func(dir machine.Path, v visit) bool { return time.Since(v.at) > minAge && !exists(dir) })
	t.pruneAt = max(minSize, 2*len(t.folders))
}

// landmarks returns those of the folders that may hold a trigger, and forgets them all.
func (t *trail) landmarks() (found []machine.Path) {
	t.mu.Lock()
	folders := t.folders
	t.folders, t.pruneAt = nil, 0
	t.mu.Unlock()
	for _, dir := range slices.Sorted(maps.Keys(folders)) { // each after those above it
		_, err := os.Lstat(string(dir.Resolve(".git")))
		if errors.Is(err, fs.ErrPermission) {
			reopen(dir)
			_, err = os.Lstat(string(dir.Resolve(".git")))
		}
		if d := folders[dir].depth; d == moved && !hasMovedParent(folders, dir) {
			found = append(found, landmarksBelow(dir)...)
		} else if d == landmark || err == nil {
			found = append(found, dir)
		}
	}
	return found
}

func hasMovedParent(folders map[machine.Path]visit, dir machine.Path) bool {
	return dir != dir.Dir() && (folders[dir.Dir()].depth == moved || hasMovedParent(folders, dir.Dir()))
}

// landmarksBelow follows no link.
func landmarksBelow(dir machine.Path) (found []machine.Path) {
	if info, err := os.Lstat(string(dir)); err != nil || !info.IsDir() {
		return nil
	}
	for _, entry := range readFolder(dir) {
		if sandbox.IsLandmark(entry.Name()) {
			found = append(found, dir)
		}
		if entry.IsDir() && entry.Name() != ".git" {
			found = append(found, landmarksBelow(dir.Resolve(entry.Name()))...)
		}
	}
	return found
}

func exists(path machine.Path) bool {
	_, err := os.Lstat(string(path))
	return err == nil
}
