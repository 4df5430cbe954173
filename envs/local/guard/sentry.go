package guard

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	// A sentry pauses between two looks for minPause, or for restShare times the length of a look.
	minPause  = 100 * time.Millisecond
	restShare = 20
	// saveDelay is how long news waits for an editor to say that the file was the user's save.
	saveDelay = 500 * time.Millisecond
	// maxUntold bounds the news that nobody has read. The files are set aside all the same.
	maxUntold = 100
)

// A Sentry watches over one confined command. Its methods work on nil, which watches nothing.
type Sentry struct {
	guard   *Guard
	roots   []machine.Path  // with links followed
	given   sandbox.Profile // for the command
	profile sandbox.Profile // resolved
	began   time.Time
	news    chan struct{}
	ended   chan struct{}
	// outlook is made of the latest survey when it is first needed.
	outlook   atomic.Pointer[func() sandbox.Outlook]
	hasDrafts atomic.Bool
	trail     trail
	readOnly  atomic.Pointer[sandbox.Layout] // the folders that its layout makes so
	caches    atomic.Pointer[machine.Path]   // the build caches that it may write, if any

	// mu guards the rest.
	layout sandbox.Layout
	author *ledger.Author // nil if nothing records what the command changes
	// mounts has what is read-only by a mount. That falls off when somebody outside replaces the
	// file, as git and many editors do. The path has then slipped, and the command can write it.
	mounts  map[machine.Path]sandbox.FileID
	slipped []machine.Path
	stop    func()
	indexed []machine.Path        // the folders of the last look
	watched map[machine.Path]bool // the triggers of the last look
	opened  []openedFile          // those of their files that the command has had open, and that may stay
	strikes map[machine.Path]int
	untold  []notice
	keeper  keeper
	vacated map[machine.Path]sandbox.Trigger // the files that have been set aside, and what they were part of

	hasExited bool // its first process has; others may live on

	drafts   []draft
	withheld map[machine.Path][]machine.Path // where the harmful drafts of each file are kept
}

// A notice is news that waits to be read.
type notice struct {
	machine.Takeback
	at time.Time
}

// Prepare returns the sentry for a command that is about to start in these roots, which have just been indexed.
func (g *Guard) Prepare(roots []machine.Path, profile sandbox.Profile) *Sentry {
	if !profile.Writes() || profile.WritesEverywhere() {
		return nil
	}
	s := &Sentry{
		guard: g, news: make(chan struct{}, 1), ended: make(chan struct{}), keeper: keeper{parent: g.asideDir},
		strikes: map[machine.Path]int{}, withheld: map[machine.Path][]machine.Path{}, vacated: map[machine.Path]sandbox.Trigger{},
	}
	s.roots = followLinks(roots)
	folders := g.index.Landmarks(s.roots, time.Time{})
	var spared []machine.Path
	if hasMade() {
		for _, repo := range profile.Resolve().Survey(folders).Repositories {
			spared = append(spared, slices.DeleteFunc([]machine.Path{repo.GitDir, repo.Top}, func(dir machine.Path) bool {
				return !Made(dir) || slices.ContainsFunc(s.roots, dir.Contains)
			})...)
		}
	}
	s.given = profile.Guarding(folders, spared)
	s.profile = s.given.Resolve()
	return s
}

// Profile returns what the command is to be confined to, in place of the given profile.
func (s *Sentry) Profile(given sandbox.Profile) sandbox.Profile {
	if s == nil {
		return given
	}
	return s.given
}

// Post takes stock, just before the command starts in a sandbox with this layout.
// From then on the sentry needs an [Sentry.End].
func (s *Sentry) Post(layout sandbox.Layout, caches machine.Path, author *ledger.Author, byMounts bool) {
	if s == nil {
		return
	}
	g := s.guard
	mu.Lock()
	defer mu.Unlock()
	s.layout, s.author, s.mounts = layout, author, map[machine.Path]sandbox.FileID{}
	s.caches.Store(&caches)
	s.readOnly.Store(new(slices.DeleteFunc(slices.Clone(layout), func(r sandbox.Rule) bool { return r.Access != sandbox.CanRead || !r.Kind.IsDir() })))
	for _, r := range layout {
		if byMounts && r.Access == sandbox.CanRead {
			s.mounts[r.Path] = sandbox.Identify(r.Path)
		}
	}
	if slices.Contains(g.sentries, s) { // the first attempt at its sandbox has failed
		return
	}
	if s.began = time.Now(); len(g.sentries) == 0 {
		g.accepted, busy[g] = newAccepted(), true
	}
	s.takeStockLocked()
	g.sentries = append(g.sentries, s)
	g.running.Add(1)
}

// Patrol looks again and again until the End. stop ends the command, if nothing else helps.
func (s *Sentry) Patrol(stop func()) {
	if s == nil {
		return
	}
	mu.Lock()
	s.stop = stop
	mu.Unlock()
	for pause := minPause; ; {
		select {
		case <-s.ended:
			return
		case <-time.After(pause):
		}
		s.guard.index.Landmarks(s.roots, time.Time{}) // any search takes place here, without the lock
		mu.Lock()
		began := time.Now()
		s.settleLocked(false)
		s.removeStandInsLocked()
		s.inspectLocked(time.Time{})
		if len(s.untold) > 0 && time.Since(s.untold[0].at) > saveDelay {
			select {
			case s.news <- struct{}{}:
			default:
			}
		}
		mu.Unlock()
		pause = max(minPause, restShare*time.Since(began))
	}
}

// Inspect follows the command's exit. It calls first, which may bring the index up to date. Then it takes back
// what the command has left, and reports whether there was any. No patrol comes between the two.
func (s *Sentry) Inspect(first func()) bool {
	if s == nil {
		first()
		return false
	}
	mu.Lock()
	defer mu.Unlock()
	s.hasExited = true
	s.settleLocked(false)
	s.removeStandInsLocked()
	since := time.Now()
	first()
	defer s.removeEmptiedLocked()
	return s.inspectLocked(since)
}

// End follows the last Inspect, once no process of the command is left. It may be repeated.
func (s *Sentry) End() {
	if s == nil {
		return
	}
	g, visited := s.guard, s.trail.landmarks() // any search takes place here, without the lock
	mu.Lock()
	defer mu.Unlock()
	if !slices.Contains(g.sentries, s) {
		return
	}
	s.settleLocked(true)
	s.removeStandInsLocked()
	s.sweepLocked(append(visited, s.trail.landmarks()...)) // another sweep may have added some
	s.renewOpenedLocked()
	if g.sentries = slices.DeleteFunc(g.sentries, func(other *Sentry) bool { return other == s }); len(g.sentries) == 0 {
		g.accepted = accepted{}
		delete(busy, g)
	}
	close(s.ended)
	g.running.Done()
}

// HasNews receives when News is worth a call.
func (s *Sentry) HasNews() <-chan struct{} {
	if s == nil {
		return nil
	}
	return s.news
}

// News returns what has been taken back since the last call.
func (s *Sentry) News() (news []machine.Takeback) {
	if s == nil {
		return nil
	}
	mu.Lock()
	defer mu.Unlock()
	for _, n := range s.untold {
		news = append(news, n.Takeback)
	}
	s.untold = nil
	return news
}

func (s *Sentry) exposes(path machine.Path) bool {
	r := s.layout.RuleFor(path)
	return r.Access == sandbox.CanWrite || slices.Contains(s.slipped, r.Path)
}

// noticeSlipsLocked accepts what has replaced a mounted file, unless another command could have put it there.
func (s *Sentry) noticeSlipsLocked() {
	for _, path := range slices.Sorted(maps.Keys(s.mounts)) {
		if sandbox.Identify(path) == s.mounts[path] {
			continue
		}
		if len(s.guard.suspectsLocked(path)) == 0 {
			s.guard.acceptLocked([]machine.Path{path})
		}
		s.slipped = append(s.slipped, path)
		delete(s.mounts, path)
	}
}

func (s *Sentry) inRoots(path machine.Path) bool {
	return slices.ContainsFunc(s.roots, func(root machine.Path) bool { return root.Contains(path) })
}

// inRootsOrGitFolder leaves out the writable folders that other projects' commands share, such as /tmp.
func (s *Sentry) inRootsOrGitFolder(path machine.Path) bool {
	return s.inRoots(path) || slices.ContainsFunc(s.profile.Writable, func(dir machine.Path) bool {
		return sandbox.InsideGit(string(dir)) && dir.Contains(path)
	})
}

// mayLeadTo reports whether what is at path may name target, or come from there.
// Nothing in a workspace may depend on a temporary folder, whose settings are not screened.
func (s *Sentry) mayLeadTo(path, target machine.Path) bool {
	return s.inRootsOrGitFolder(target) || s.inTempOrCaches(path) && s.inTempOrCaches(target)
}

func (s *Sentry) foresee(survey *sandbox.Survey) {
	outlook := sync.OnceValue(survey.Outlook)
	s.outlook.Store(&outlook)
}

func (s *Sentry) survey(more ...machine.Path) *sandbox.Survey {
	return s.profile.Survey(slices.Concat(s.guard.index.Landmarks(s.roots, time.Time{}), more))
}
