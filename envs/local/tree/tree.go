// Package tree indexes the workspace roots of this machine, to say what a command has changed.
//
// The index holds the content of every covered file: as a reference where one of git's packs
// has those very bytes, and otherwise as a copy. It is brought up to date whenever a command
// starts or stops being watched, and the differences go to whoever was watched until then.
package tree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// maxIdleRoots is how many roots stay indexed while no command runs in them.
const maxIdleRoots = 8

var errClosed = errors.New("the machine is shutting down")

// An Index is the envs.Tree of this machine. It is safe for concurrent use.
type Index struct {
	settings
	id        string // starts the names of its notices
	noticeDir string
	firstUse  sync.Once
	building  sync.WaitGroup

	mu       sync.Mutex // guards the rest, and is held while a ready root is scanned
	roots    map[machine.Path]*root
	owners   map[string]*owner
	settling *time.Timer // runs from the last Checkpoint
}

// New returns an Index that keeps its files below stateDir. It does no I/O.
func New(stateDir string) *Index {
	id := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()) // it is no secret, and crypto/rand is slow to start
	x := &Index{id: id, roots: map[machine.Path]*root{}, owners: map[string]*owner{}}
	x.stateDir, x.maxEntries, x.holding = stateDir, maxEntries, &holding{}
	x.store = &store{holding: x.holding, budget: storeBudget}
	x.maxChanges, x.maxChangedBytes = maxChanges, maxChangedBytes
	if stateDir != "" {
		x.noticeDir, x.holding.dir = filepath.Join(stateDir, "tree", "running"), filepath.Join(stateDir, "tree", "held", x.id)
	}
	inUse.add(x)
	return x
}

func (x *Index) setUp() {
	x.building.Go(x.holding.sweep)
	if x.stateDir != "" {
		x.stateDir = string(sandbox.FollowLinks(machine.Path(x.stateDir)))
	}
	for _, name := range []string{os.Getenv("HOME"), string(sandbox.AccountHome())} {
		if home, err := machine.ParsePath(name); err == nil {
			x.homes = append(x.homes, sandbox.FollowLinks(home))
		}
	}
}

// Close frees the watches and the copies.
func (x *Index) Close() {
	x.firstUse.Do(func() {})
	x.closed.Store(true)
	inUse.remove(x)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.building.Wait()
	for _, r := range x.roots {
		r.release()
	}
	for _, o := range x.owners {
		o.notice.withdraw()
	}
	clear(x.roots)
	clear(x.owners)
	if x.settling != nil {
		x.settling.Stop()
	}
	x.store.close()
	x.holding.close()
}

func (r *root) release() {
	r.events.close()
	r.events = nil
	if r.journal != nil {
		_ = r.journal.file.Close()
	}
}

// Prepare starts to index roots, and does not wait.
func (x *Index) Prepare(_ context.Context, paths []machine.Path, hidden machine.Hidden) {
	x.firstUse.Do(x.setUp)
	// Whoever holds the lock may be scanning. A root is also indexed when it is first needed.
	if x.mu.TryLock() {
		defer x.mu.Unlock()
		x.rootsLocked(paths, hidden)
	}
}

// rootsLocked returns the roots at paths, and starts to build those that are new, with no copies of what is hidden.
func (x *Index) rootsLocked(paths []machine.Path, hidden machine.Hidden) (roots []*root) {
	for _, path := range paths {
		if path == "" || x.closed.Load() {
			continue
		}
		path = sandbox.FollowLinks(path)
		r := x.roots[path]
		if r == nil {
			r = newRoot(&x.settings, path, hidden)
			x.roots[path] = r
			x.building.Go(r.build)
		}
		if r.used = time.Now(); !slices.Contains(roots, r) {
			roots = append(roots, r)
		}
	}
	x.evictLocked(roots)
	return roots
}

func (x *Index) evictLocked(wanted []*root) {
	if len(x.roots) <= maxIdleRoots {
		return
	}
	for _, o := range x.owners {
		if len(o.commands) > 0 {
			wanted = slices.Concat(wanted, o.roots)
		}
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Values(x.roots)), func(r *root) bool {
		return r.users > 0 || !r.isReady() || slices.Contains(wanted, r)
	})
	slices.SortFunc(idle, func(a, b *root) int { return b.used.Compare(a.used) })
	for _, r := range idle[min(len(idle), maxIdleRoots):] {
		r.dropJournal()
		r.release()
		delete(x.roots, r.path)
	}
}

// withRoots waits until the roots at paths are built, and calls use with the lock held.
func (x *Index) withRoots(ctx context.Context, paths []machine.Path, hidden machine.Hidden, use func([]*root)) (err error) {
	x.firstUse.Do(x.setUp)
	x.mu.Lock()
	defer x.mu.Unlock()
	roots := x.rootsLocked(paths, hidden)
	for _, r := range roots {
		r.users++
	}
	x.mu.Unlock()
	for _, r := range roots {
		if err == nil {
			err = r.await(ctx)
		}
	}
	x.mu.Lock()
	for _, r := range roots {
		r.users--
	}
	if err == nil && x.closed.Load() {
		err = errClosed
	}
	if err == nil {
		use(roots)
	}
	return err
}

// deepest returns the innermost of roots that contains path, or nil.
func deepest(roots []*root, path machine.Path) (found *root) {
	for _, r := range roots {
		if r.path.Contains(path) && (found == nil || len(r.path) > len(found.path)) {
			found = r
		}
	}
	return found
}

func overlap(a, b machine.Path) bool { return a.Contains(b) || b.Contains(a) }
