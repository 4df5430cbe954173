// Package guard takes back what a confined command leaves for the user's tools to run unasked.
//
// A sandbox keeps the existing [sandbox.Trigger] files read-only, but no mount can keep a name from being
// created. So each command has a [Sentry], which compares the triggers that it can write with what they
// held before, until its last process has ended. It leaves what the [ledger] shows to be somebody else's
// work. What it takes back is moved to the state folder.
//
// Where a supervisor makes the command's changes, the sentry judges each such file before it has its name.
// It also learns of the folders that no index covers, and sweeps them when the command has ended.
package guard

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// An Index knows the folders that may hold a trigger. See tree.Index.Landmarks.
type Index interface {
	Landmarks(roots []machine.Path, since time.Time) []machine.Path
}

// A Guard is the sentries of one machine.
type Guard struct {
	index    Index
	asideDir string // empty if there is no state folder
	running  sync.WaitGroup

	// mu guards these.
	sentries []*Sentry
	excuses  []*excuse
	accepted accepted
	aside    map[machine.Path]keptFile
	standIns map[machine.Path]*Sentry // the empty files that stand for its command's drafts
}

// mu is held for all work with triggers. It is one for the process, since a commit through any
// of its machines concerns the commands of them all. It also guards busy.
var (
	mu   sync.Mutex
	busy = map[*Guard]bool{} // those with a sentry
)

// made has the identity of each git folder, and each folder of a clone, that a command has created.
var made sync.Map

// Made reports whether a confined command has created this git folder, or this folder with a repository
// in it. It stays writable while this process lives, so that the model can commit to it and remove it.
func Made(dir machine.Path) bool {
	_, ok := made.Load(sandbox.Identify(dir))
	return ok
}

// hasMade spares most commands the search for such folders.
func hasMade() bool {
	for range made.Range {
		return true
	}
	return false
}

// New returns a Guard that sets files aside below stateDir. It does no I/O.
func New(index Index, stateDir string) *Guard {
	g := &Guard{index: index, aside: map[machine.Path]keptFile{}, standIns: map[machine.Path]*Sentry{}}
	if stateDir != "" {
		g.asideDir = filepath.Join(stateDir, "set-aside")
	}
	return g
}

// Wait returns once every sentry has had its last look.
func (g *Guard) Wait() { g.running.Wait() }

// Exempt calls write, and has no sentry take back what it does to paths.
// File tools come here only with an approval for any trigger among those.
func Exempt(paths []machine.Path, write func() error) error {
	err := exemptHere(paths, write)
	if err == nil {
		for _, path := range slices.DeleteFunc(slices.Clone(paths), looksHarmless) {
			if now, err := look(path); err == nil {
				TellOthers(path, now.data)
			}
		}
	}
	return err
}

// TellOthers passes a file that is the user's work to the guards of other processes. It is set in an init.
var TellOthers = func(machine.Path, []byte) {}

// looksHarmless goes by the name alone, to spare most writes the call of TellOthers.
func looksHarmless(path machine.Path) bool {
	return !slices.ContainsFunc(strings.Split(string(path), "/"), sandbox.IsLandmark)
}

// Vouch is Saved, for the guards of other processes too.
func (g *Guard) Vouch(path machine.Path, text []byte) {
	if g.Saved(path, text); !looksHarmless(path) {
		TellOthers(path, text)
	}
}

func exemptHere(paths []machine.Path, write func() error) error {
	mu.Lock()
	defer mu.Unlock()
	err := write()
	for g := range busy {
		if err == nil {
			g.acceptLocked(paths)
		}
	}
	return err
}

// Saved says that the user has just saved this text. An editor reports that after it
// has written the file, so a sentry may have been quicker. The file is then put back.
func (g *Guard) Saved(path machine.Path, text []byte) {
	mu.Lock()
	defer mu.Unlock()
	if kept, ok := g.aside[path]; ok && sameText(kept.data, text) && kept.putBack(path) == nil {
		delete(g.aside, path)
		for _, s := range g.sentries {
			s.untold = slices.DeleteFunc(s.untold, func(n notice) bool { return n.KeptAt == kept.at })
			delete(s.strikes, path)
			delete(s.withheld, path)
		}
	}
	if len(g.sentries) == 0 {
		return
	}
	if now, err := look(path); err == nil && sameText(now.data, text) {
		g.acceptLocked([]machine.Path{path})
	}
}

// sameText allows for the line ends and the byte order mark with which an editor writes a text.
func sameText(a, b []byte) bool {
	plain := func(data []byte) []byte {
		return bytes.TrimSuffix(bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n")), []byte("\n"))
	}
	return bytes.Equal(plain(a), plain(b))
}

// An excuse is a command that was approved to run outside the sandbox.
type excuse struct {
	roots []machine.Path
	began time.Time
	holds func() bool
}

// Excuse has the sentries that stand already accept changes below roots while holds is true,
// unless they know them to be their own commands'. done is for when the command has exited.
func (g *Guard) Excuse(roots []machine.Path, holds func() bool) (done func()) {
	mu.Lock()
	defer mu.Unlock()
	g.inspectAllLocked(time.Now())
	e := &excuse{roots: followLinks(roots), began: time.Now(), holds: holds}
	g.excuses = append(g.excuses, e)
	return sync.OnceFunc(func() {
		mu.Lock()
		defer mu.Unlock()
		g.inspectAllLocked(time.Now())
		g.excuses = slices.DeleteFunc(g.excuses, func(other *excuse) bool { return other == e })
	})
}

// excusedLocked reports whether an approved command is running that is younger than all that could write path.
func (g *Guard) excusedLocked(path machine.Path) bool {
	return slices.ContainsFunc(g.excuses, func(e *excuse) bool {
		// A repository's git folder may lie outside the root that it was granted for.
		near := sandbox.InsideGit(string(path)) || slices.ContainsFunc(e.roots, func(root machine.Path) bool { return root.Contains(path) })
		return near && e.holds() && !slices.ContainsFunc(g.suspectsLocked(path), func(s *Sentry) bool { return s.began.After(e.began) })
	})
}

// suspectsLocked returns the sentries whose commands can write path.
func (g *Guard) suspectsLocked(path machine.Path) []*Sentry {
	return slices.DeleteFunc(slices.Clone(g.sentries), func(s *Sentry) bool { return !s.exposes(path) })
}

func (g *Guard) inspectAllLocked(since time.Time) {
	for _, s := range g.sentries {
		s.inspectLocked(since)
	}
}

func followLinks(paths []machine.Path) (resolved []machine.Path) {
	for _, path := range paths {
		resolved = append(resolved, sandbox.FollowLinks(path))
	}
	return resolved
}
