package tree

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A root is the index of one workspace root. Once it is ready, the Index's lock guards it.
type root struct {
	*settings
	path  machine.Path
	ready chan struct{}
	used  time.Time // guarded by the Index's lock from the start
	users int       // likewise: the calls that wait for it

	gap        gap // why none of it is covered
	unreadable bool
	top        *folder
	inode      uint64
	mode       fs.FileMode // as in folderModes
	count      atomic.Int64
	overfull   atomic.Bool // it has passed maxEntries, so the scan that is under way is its last
	scanned    time.Time
	events     *events  // nil if every scan has to walk
	journal    *journal // nil until a command is watched here
	hiding     hiding
	outer      place // what it inherits from a repository around it

	repos map[*folder]bool
	// unwatchable are the folders with files that can be written under another name, with no event here.
	unwatchable map[*folder]bool

	landmarks  map[*folder][]machine.Path
	sighted    sighting
	searchTook time.Duration
}

// settings are what the roots of an Index share.
type settings struct {
	store      *store
	holding    *holding
	stateDir   string
	homes      []machine.Path
	maxEntries int64
	walkOnly   bool
	closed     atomic.Bool

	maxChanges      int
	maxChangedBytes int64
}

func newRoot(shared *settings, path machine.Path, hidden machine.Hidden) *root {
	r := &root{
		settings: shared, path: path, ready: make(chan struct{}), top: &folder{},
		repos: map[*folder]bool{}, unwatchable: map[*folder]bool{}, landmarks: map[*folder][]machine.Path{},
	}
	r.hiding.set([]machine.Hidden{hidden})
	return r
}

func (r *root) build() {
	defer close(r.ready)
	if r.path == "/" || slices.ContainsFunc(r.homes, r.path.Contains) {
		r.gap = notAProject
		return
	}
	if !r.walkOnly {
		r.events = newEvents()
	}
	r.scan(true, false)
}

func (r *root) isReady() bool {
	select {
	case <-r.ready:
		return true
	default:
		return false
	}
}

func (r *root) await(ctx context.Context) error {
	select {
	case <-r.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *root) abandoned() bool { return r.closed.Load() || r.overfull.Load() }

// refresh returns what has changed since the last time. watched is as in a scan.
func (r *root) refresh(watched bool) *backlog {
	if r.gap != covered {
		return &backlog{}
	}
	thorough := !r.events.drain()
	for f := range r.repos {
		if f.repo.Update() {
			thorough = true
		}
	}
	for f := range r.unwatchable {
		f.markStale()
	}
	s := r.scan(thorough, watched)
	found := s.differences()
	if s.newLink && !thorough && r.gap == covered {
		more := r.scan(true, watched).differences()
		found.steps = append(found.steps, more.steps...)
		found.noteLosses(more)
	}
	return found
}

func (r *root) scan(thorough, watched bool) *scan {
	s := newScan(r)
	s.watched, s.rehiding, r.hiding.changed = watched, r.hiding.changed, false
	outer, changed := r.surroundings()
	r.outer, r.scanned = outer, s.began
	at := outer
	at.path, at.thorough, at.quiet = string(r.path), thorough || changed || s.rehiding, s.previous.IsZero() || r.unreadable

	err := error(unix.ENOENT)
	if sandbox.FollowLinks(r.path) == r.path {
		at.fd, err = openFolder(unix.AT_FDCWD, at.path)
	}
	var stat unix.Stat_t
	if err == nil {
		if unix.Fstat(at.fd, &stat) != nil || stat.Ino != r.inode {
			r.inode, at.thorough = stat.Ino, true
		}
		err = s.visit(r.top, at)
	}
	r.unreadable = err != nil && !isGone(err)
	if mode := stampOf(&stat).folderMode(); mode != r.mode && !r.unreadable {
		s.report(at, "", step{folder: folderModes{r.mode, mode}})
		r.mode = mode
	}
	if err != nil {
		at.quiet = at.quiet || r.unreadable
		s.forget(r.top, at)
		r.inode = 0
	}
	if r.abandoned() {
		r.gap, r.top, r.repos, r.unwatchable = tooMany, &folder{}, nil, nil
		s.steps = slices.DeleteFunc(s.steps, func(change step) bool {
			return r.closed.Load() || change.kind() == creation || change.ofFolder() && change.folder.before == 0
		})
	}
	if r.gap != covered || r.events.failed() {
		r.events.close()
		r.events = nil
	}
	return s
}

// uncovered returns why nothing in the root is covered just now, if that is so.
func (r *root) uncovered() gap {
	if r.unreadable {
		return unreadable
	}
	return r.gap
}

// surroundings returns the rules of the repository that the root is a part of, and whether they have changed.
func (r *root) surroundings() (outer place, changed bool) {
	var between []string
	dir := string(r.path)
	for unix.Access(dir+"/.git", unix.F_OK) != nil {
		if dir == "/" {
			return place{}, r.outer.repo != nil
		}
		between, dir = append(between, dir), filepath.Dir(dir)
	}
	if len(between) == 0 {
		return place{}, r.outer.repo != nil
	}
	repo := r.outer.repo
	if repo == nil || repo.Top() != dir {
		repo, changed = git.Open(dir), true
	} else {
		changed = repo.Update()
	}
	outer = outer.within(repo, nil)
	for _, below := range slices.Backward(between) {
		outer = outer.within(nil, git.ReadRules(filepath.Dir(below)))
		if git.Ignores(outer.rules, below, true) { // the user works here all the same
			outer.rules = nil
			break
		}
	}
	return outer, changed || !slices.EqualFunc(outer.rules, r.outer.rules, (*git.Rules).Equal)
}
