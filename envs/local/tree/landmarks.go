package tree

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// While a command runs, a root is searched again once this many times the length of the last search has passed.
const (
	busyPause  = 20
	quietPause = 200
	// minPause spares a short command the search.
	minPause = 200 * time.Millisecond
)

// A sighting is the landmarks of a root at some time: the folders that may hold a sandbox.Trigger.
type sighting struct {
	folders []machine.Path
	at      time.Time
	queued  int // how much the root's events held then
}

// noteLandmarks follows each listing of a folder.
func (s *scan) noteLandmarks(f *folder, at place) {
	var found []machine.Path
	if slices.ContainsFunc(f.entries, func(e entry) bool { return sandbox.IsLandmark(e.name) }) {
		found = append(found, machine.Path(at.path))
	}
	for i := range f.entries {
		if e := &f.entries[i]; e.top.hasLandmark() {
			found = append(found, machine.Path(at.path+"/"+e.name))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if found == nil {
		delete(s.landmarks, f)
	} else {
		s.landmarks[f] = found
	}
}

func (t *top) hasLandmark() bool { return t != nil && slices.ContainsFunc(t.names, sandbox.IsLandmark) }

// Landmarks returns the folders below roots that may hold a sandbox.Trigger, as they were at since or later.
// With no such time, they are as recent as a small share of the processor allows. It sees the
// top of an ignored folder, and one level of a root that is not covered.
//
// It never scans, which would put each passing state of a running command's files into its checkpoint.
func (x *Index) Landmarks(roots []machine.Path, since time.Time) (folders []machine.Path) {
	for _, path := range roots {
		folders = append(folders, x.landmarksOf(sandbox.FollowLinks(path), since)...)
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

func (x *Index) landmarksOf(path machine.Path, since time.Time) []machine.Path {
	x.mu.Lock()
	r := x.roots[path]
	if r == nil || !r.isReady() || r.uncovered() != covered {
		x.mu.Unlock()
		return foldersIn(path)
	}
	if r.sighted.at.Before(r.scanned) {
		r.sighted = sighting{at: r.scanned}
		for _, found := range r.landmarks {
			r.sighted.folders = append(r.sighted.folders, found...)
		}
	}
	last, outer := r.sighted, r.outer
	queued, known := r.events.queued()
	pause := quietPause * r.searchTook
	if known && queued != last.queued {
		pause = busyPause * r.searchTook
	}
	x.mu.Unlock()
	if since.IsZero() && time.Since(last.at) < max(pause, minPause) || !since.IsZero() && (!last.at.Before(since) || known && queued == last.queued) {
		return last.folders
	}

	now := sighting{at: time.Now(), queued: queued}
	if outer.path = string(path); outer.repo != nil {
		outer.repo = git.Open(outer.repo.Top()) // the index's own is not ours to read without the lock
	}
	room := x.maxEntries
	now.search(outer, x.stateDir, &room)
	x.mu.Lock()
	defer x.mu.Unlock()
	r.sighted, r.searchTook = now, time.Since(now.at)
	return now.folders
}

// search lists the folders that a scan would, and reads no file but git's own.
func (s *sighting) search(at place, skip string, room *int64) {
	entries, _ := os.ReadDir(at.path) // it may have gone
	if *room -= int64(len(entries)); *room < 0 {
		return
	}
	var repo *git.Repository
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == ".git" }) {
		repo = git.Open(at.path)
	}
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return sandbox.IsLandmark(e.Name()) }) {
		s.folders = append(s.folders, machine.Path(at.path))
	}
	at = at.within(repo, git.ReadRules(at.path))
	for _, e := range entries {
		below := at
		below.path += "/" + e.Name()
		if !e.IsDir() || below.path == skip || slices.Contains(versionControlNames, e.Name()) {
			continue
		}
		if below.ignored = at.ignores(e.Name(), true); !below.ignored || at.repo.Tracks(below.path) {
			s.search(below, skip, room)
		} else if readTop(unix.AT_FDCWD, below.path).hasLandmark() {
			s.folders = append(s.folders, machine.Path(below.path))
		}
	}
}

func foldersIn(dir machine.Path) (folders []machine.Path) {
	entries, _ := os.ReadDir(string(dir)) // it may have gone
	for _, e := range entries {
		if e.IsDir() {
			folders = append(folders, dir.Resolve(e.Name()))
		}
	}
	return folders
}

// Watched reports whether the command's turn is still following it.
func (c *Command) Watched() bool {
	c.index.mu.Lock()
	defer c.index.mu.Unlock()
	return c.owner.commands[c]
}

// Amend adds to the checkpoint of a command that has just ended what has changed since.
func (c *Command) Amend() {
	x, o := c.index, c.owner
	x.mu.Lock()
	defer x.mu.Unlock()
	if c.endedWatched {
		o.commands[c] = true
		x.refreshLocked(o.roots)
		delete(o.commands, c)
	}
}
