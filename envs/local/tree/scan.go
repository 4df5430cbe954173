package tree

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/tree/git"
	"agent-sidecar/internal/machine"
)

// A scan brings a root up to date, and collects the differences. It opens each name from
// its folder's descriptor and follows no link, so no command can lead it out of the root.
type scan struct {
	*root
	began, previous time.Time
	workers         chan struct{}
	// watched means that a command is, so what was covered stays so even if git has come to ignore it.
	watched bool
	// rehiding means that other files are hidden than in the previous scan.
	rehiding bool

	mu sync.Mutex // guards the rest, and the root's repos and unwatchable
	backlog
	newLink bool // a file has gained another name, which may be anywhere
}

// A place is a folder being scanned, with what it inherits from those above.
type place struct {
	path    string
	fd      int
	repo    *git.Repository
	rules   []*git.Rules
	ignored bool
	// thorough has every folder listed, and not only the stale ones.
	thorough bool
	// quiet is for a folder that was there before but not covered, so nothing in it is new.
	quiet bool
	// unveiled is for a quiet folder that git has ignored until now. What has just changed in it is named.
	unveiled bool
	newDirs  int
}

func (p place) ignores(name string, isFolder bool) bool {
	return p.ignored || git.Ignores(p.rules, p.path+"/"+name, isFolder)
}

// within adds a folder's own rules. Those of an outer repository end at an inner one.
func (p place) within(repo *git.Repository, rules *git.Rules) place {
	if repo != nil {
		p.repo, p.rules, p.ignored = repo, []*git.Rules{repo.Excludes()}, false
	}
	if rules != nil {
		p.rules = append(slices.Clip(p.rules), rules)
	}
	return p
}

func newScan(r *root) *scan {
	return &scan{root: r, began: time.Now(), previous: r.scanned, workers: make(chan struct{}, min(2*runtime.GOMAXPROCS(0), 16))}
}

func (s *scan) report(at place, name string, change step) {
	change.touched = stamp{changed: change.changed}.racyAt(s.previous)
	if at.unveiled && change.touched {
		change = change.unseen()
	} else if at.quiet {
		return
	}
	change.path = machine.Path(strings.TrimSuffix(at.path+"/"+name, "/")) // the root has no name
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(change, s.maxChanges)
}

// differences returns the steps. Undo removes a new file, so one that
// came from where undo cannot put it back must not count as new.
func (s *scan) differences() *backlog {
	vacated := map[uint64]bool{}
	for _, change := range s.steps {
		if change.gap == covered {
			vacated[change.vacated] = true
		}
	}
	for i, change := range s.steps {
		switch {
		case change.arrived == 0 || vacated[change.arrived]:
		case change.ofFolder(): // its files may have been rewritten since, and so look new
			s.steps[i].vanished = true
		case change.before.kept(): // what it replaced is worth having back
			s.steps[i].doubt = doubtLastCopy
		default:
			s.steps[i] = step{path: change.path, gap: movedIn, vanished: true, identity: change.identity, modified: change.modified, touched: change.touched}
		}
	}
	return &s.backlog
}

func openFolder(parent int, name string) (int, error) {
	return unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// visit updates f, and closes at.fd.
func (s *scan) visit(f *folder, at place) error {
	dir := os.NewFile(uintptr(at.fd), at.path)
	defer dir.Close()
	if s.closed.Load() {
		return nil
	}
	listed := f.stale || at.thorough
	f.stale, f.staleBelow, f.journaledBelow = false, false, false
	if listed {
		// Watching comes first, so that a change is either listed or announced.
		if replaced := s.events.watch(f, at.fd); replaced {
			at.thorough = true
		}
		f.wholeAt, f.complete = stamp{}, false
		var before unix.Stat_t
		if err := unix.Fstat(at.fd, &before); err != nil {
			return err
		}
		names, err := s.list(f, dir)
		if err != nil {
			return err
		}
		if changed := s.readRules(f, at, names); changed {
			at.thorough = true
		}
		at = at.within(f.repo, f.rules)
		s.compare(f, at, names)
		s.noteLandmarks(f, at)
		s.noteWhole(f, stampOf(&before), len(names))
	} else {
		at = at.within(f.repo, f.rules)
	}

	var running sync.WaitGroup
	for i := range f.entries {
		e := &f.entries[i]
		if e.folder == nil || !at.thorough && !e.folder.stale && !e.folder.staleBelow {
			continue
		}
		select {
		case s.workers <- struct{}{}:
			running.Go(func() {
				s.descend(e, at)
				<-s.workers
			})
		default:
			s.descend(e, at)
		}
	}
	running.Wait()
	return nil
}

// list returns the sorted names in a folder, and counts them at once. In a root that has too
// many, it returns those known already, which is enough to find what was deleted or overwritten.
func (s *scan) list(f *folder, dir *os.File) (names []string, err error) {
	counted := len(f.entries)
	for !s.overfull.Load() {
		more, err := dir.Readdirnames(4096)
		if errors.Is(err, io.EOF) {
			s.count.Add(int64(len(names) - counted))
			slices.Sort(names)
			return names, nil
		} else if err != nil {
			s.count.Add(int64(len(f.entries) - counted))
			return nil, err
		}
		if names = append(names, more...); len(names) > counted {
			if s.count.Add(int64(len(names)-counted)) > s.maxEntries {
				s.overfull.Store(true)
			}
			counted = len(names)
		}
	}
	names = nil
	for i := range f.entries {
		names = append(names, f.entries[i].name)
	}
	return names, nil
}

func (s *scan) readRules(f *folder, at place, names []string) (changed bool) {
	var rules *git.Rules
	if _, found := slices.BinarySearch(names, ".gitignore"); found {
		if text, err := readFile(at.fd, ".gitignore", nil, 0); err == nil {
			rules = git.ParseRules(at.path, string(text))
		}
	}
	changed, f.rules = !rules.Equal(f.rules), rules
	if _, found := slices.BinarySearch(names, ".git"); found == (f.repo != nil) {
		return changed
	}
	var repo *git.Repository
	if f.repo == nil {
		repo = git.Open(at.path)
	}
	f.repo = repo
	s.enlist(s.repos, f, repo != nil)
	return true
}

func (s *scan) enlist(set map[*folder]bool, f *folder, member bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if member {
		set[f] = true
	} else {
		delete(set, f)
	}
}

// descend visits the folder of e, and turns e into a gap if that is what it has become.
func (s *scan) descend(e *entry, above place) {
	f, at, plan := e.folder, above, e.visit
	e.visit = visitPlan{}
	at.path += "/" + e.name
	at.thorough = at.thorough || plan.thorough
	at.quiet, at.unveiled = at.quiet || plan.quiet, at.unveiled || plan.unveiled
	at.ignored, at.newDirs = f.ignored, 0
	if plan.isNew {
		at.newDirs = above.newDirs + 1
	}

	var err error
	if at.fd, err = openFolder(above.fd, e.name); err == nil {
		err = s.visit(f, at)
	}
	switch {
	case isGone(err): // the next scan drops its entry
		s.forget(f, at)
		s.events.revisit(f)
		s.events.revisit(f.parent)
	case err != nil:
		s.drop(f, at)
		if e.folder, e.gap = nil, unreadable; !plan.again {
			s.report(above, e.name, step{gap: unreadable})
		}
	}
}

// compare replaces the entries of f by what names are now.
func (s *scan) compare(f *folder, at place, names []string) {
	entries, rest := make([]entry, 0, len(names)), f.entries
	hardLinks := false
	for _, name := range names {
		for ; len(rest) > 0 && rest[0].name < name; rest = rest[1:] {
			s.remove(&rest[0], at)
		}
		var old *entry
		if len(rest) > 0 && rest[0].name == name {
			old, rest = &rest[0], rest[1:]
			name = old.name
		}
		if now, exists := s.examine(f, at, name, old); exists {
			entries = append(entries, now)
			hardLinks = hardLinks || now.stamp.hardLinked && now.gap == covered
		} else if old != nil {
			s.remove(old, at)
		}
	}
	for i := range rest {
		s.remove(&rest[i], at)
	}
	s.count.Add(int64(len(entries) - len(names)))
	f.entries, f.journaled = entries, f.journaled && slices.Equal(entries, f.entries)
	s.enlist(s.unwatchable, f, hardLinks)
}

func (s *scan) remove(e *entry, at place) {
	if e.folder == nil {
		s.report(at, e.name, step{before: e.version(), gap: e.gap, vacated: e.stamp.inode, vanished: e.gap != covered}.leaving(e))
		return
	}
	s.report(at, e.name, step{folder: folderModes{before: e.stamp.folderMode()}, vacated: e.stamp.inode})
	at.path += "/" + e.name
	s.forget(e.folder, at)
}

// drop forgets a folder that is still there.
func (s *scan) drop(f *folder, at place) {
	at.quiet, at.unveiled = true, false
	s.forget(f, at)
}

func (s *scan) forget(f *folder, at place) {
	for i := range f.entries {
		s.remove(&f.entries[i], at)
	}
	s.count.Add(-int64(len(f.entries)))
	s.events.unwatch(f)
	s.enlist(s.repos, f, false)
	s.enlist(s.unwatchable, f, false)
	f.complete = false
	f.entries, f.rules, f.repo, f.wholeAt, f.journaled = nil, nil, nil, stamp{}, false
	s.noteLandmarks(f, at)
}
