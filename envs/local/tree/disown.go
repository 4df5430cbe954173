package tree

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// inUse has the indexes of this process, since a commit through any of its machines concerns them all.
var inUse registry

type registry struct {
	mu      sync.RWMutex
	indexes []*Index
}

func (r *registry) add(x *Index) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.indexes = append(r.indexes, x)
}

func (r *registry) remove(x *Index) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.indexes = slices.DeleteFunc(r.indexes, func(other *Index) bool { return other == x })
}

// Exempt calls write, and keeps what it does to paths out of every checkpoint of this process.
// For the commands of other processes, those paths are contested.
func Exempt(paths []machine.Path, write func() error) error {
	inUse.mu.RLock()
	defer inUse.mu.RUnlock()
	for _, x := range inUse.indexes {
		x.mu.Lock()
		defer x.mu.Unlock()           // each is held until write has returned
		defer x.exemptLocked(paths)() // likewise
	}
	for _, x := range inUse.indexes {
		defer x.announceCommit(paths)() // withdrawn before any of them looks again
	}
	return write()
}

// exemptLocked settles what commands have done to paths so far, and returns what to call after the write.
func (x *Index) exemptLocked(paths []machine.Path) (written func()) {
	roots := x.watchedRootsLocked(paths)
	if len(roots) == 0 {
		return func() {}
	}
	x.refreshLocked(roots)
	earlier := map[*owner]int{}
	for _, o := range x.owners {
		earlier[o] = len(o.steps)
	}
	return func() {
		x.refreshLocked(roots)
		exempt := map[machine.Path]bool{}
		for _, path := range paths {
			exempt[path] = true
		}
		for o, n := range earlier {
			o.steps = o.steps[:n+len(slices.DeleteFunc(o.steps[n:], func(s step) bool { return exempt[s.path] }))]
		}
	}
}

func (x *Index) watchedRootsLocked(paths []machine.Path) (roots []*root) {
	for _, o := range x.watchedLocked() {
		for _, r := range o.roots {
			if !slices.Contains(roots, r) && slices.ContainsFunc(paths, r.path.Contains) {
				roots = append(roots, r)
			}
		}
	}
	return roots
}

// Disown says that the user has just saved a file with this content, so that this is no command's change.
func (x *Index) Disown(_ context.Context, path machine.Path, saved []byte) {
	path = sandbox.FollowLinks(path)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refreshLocked(x.watchedRootsLocked([]machine.Path{path}))
	for _, o := range x.owners {
		x.disownLocked(o, path, saved)
	}
}

func (x *Index) disownLocked(o *owner, path machine.Path, saved []byte) {
	last := -1
	for i, s := range slices.Backward(o.steps) {
		if s.path != path || s.gap != covered || s.before == s.after {
			continue
		}
		if x.couldBe(s.after, saved) {
			if s.mayHideAnotherWrite(last < 0) {
				o.steps[i].doubt = doubtSave
			} else {
				o.steps = slices.Delete(o.steps, i, i+1)
			}
			return
		}
		if x.couldBe(s.before, saved) && !slices.ContainsFunc(o.steps[:i], func(s step) bool { return s.path == path }) {
			return // the save came before the command
		}
		last = max(last, i)
	}
	if last < 0 {
		return
	}
	// The command has changed the file again since, so its change starts from what was saved.
	s := &o.steps[last]
	kept, err := x.store.put(saved)
	if err != nil {
		s.gap = noRoom
		return
	}
	mode := s.before.mode
	if !s.before.kept() || s.before.link {
		mode = s.after.mode | 0o600
	}
	s.before, s.newDirs = version{content: kept, size: int64(len(saved)), mode: mode}, 0
}

// mayHideAnotherWrite reports whether a step that ends in what was saved may hold a command's change
// too. Dropping it would then lose the earlier version. latest means that the file has no later step.
func (s step) mayHideAnotherWrite(latest bool) bool {
	if !s.before.kept() {
		return false
	}
	var stat unix.Stat_t
	if latest && unix.Lstat(string(s.path), &stat) == nil && stampOf(&stat).changed != s.changed {
		return true // the save came after this step, and wrote the same again
	}
	// Without a count, that would be every save. So it is left at those whose earlier version git lacks.
	return s.writes == several || s.writes == uncounted && s.before.pack == nil
}

// couldBe reports whether an editor may have written v for a text, in its own encoding and with its own line ends.
func (x *Index) couldBe(v version, text []byte) bool {
	if !v.kept() || v.link {
		return false
	}
	data, err := x.store.read(v.content)
	plain := func(data []byte) []byte {
		return bytes.TrimSuffix(bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n")), []byte("\n"))
	}
	return err == nil && (bytes.Equal(plain(data), plain(text)) || utf8.Valid(text) && !utf8.Valid(data))
}
