package guard

import (
	"slices"
	"sync"

	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// This file tells a command's own temporary folders, where tests make repositories with
// hooks and all, from those that the user's editor or shell may have open.

var (
	// madeInTemp has the identity of each .git that a command has left in a temporary folder.
	madeInTemp sync.Map
	// displaced has the temporary folders from which a command has taken one of the user's repositories.
	displaced sync.Map
)

// tempFolder leaves out the project's build caches, which may lie in one, below a read-only folder.
func (s *Sentry) tempFolder(path machine.Path) (dir machine.Path, found bool) {
	dir, found = s.profile.TempFolder(path)
	return dir, found && !s.inRoots(path) && !slices.ContainsFunc(*s.readOnly.Load(), func(r sandbox.Rule) bool {
		return r.Path.Contains(path) && dir.Contains(r.Path)
	})
}

func (s *Sentry) inTemp(path machine.Path) bool {
	_, found := s.tempFolder(path)
	return found
}

// inUsersTemp reports a temporary folder that is not the command's own. Its own are those that it has
// made, and all below them, unless they lie in one of the user's repositories or have taken its place.
func (s *Sentry) inUsersTemp(dir machine.Path) bool {
	top, found := s.tempFolder(dir)
	for above := dir; found && above != top; above = above.Dir() {
		if !sandbox.InsideGit(above.RelativeTo(top)) && s.hasCreated(above) { // a new .git belongs to the folder that has it
			return s.inUsersRepository(dir)
		}
	}
	return found
}

// inUsersRepository reports whether a temporary folder lies in one, or where one was.
func (s *Sentry) inUsersRepository(dir machine.Path) bool {
	top, found := s.tempFolder(dir)
	for ; found && dir != top; dir = dir.Dir() {
		if _, wasUsers := displaced.Load(dir); wasUsers || s.isUsersRepository(dir) {
			return true
		}
	}
	return false
}

func (s *Sentry) isUsersRepository(top machine.Path) bool {
	id := identify(top.Resolve(".git"))
	_, isCommands := madeInTemp.Load(id)
	return id != ledger.ID{} && !isCommands && !s.isNewByCommand(id)
}

func (s *Sentry) isNewByCommand(id ledger.ID) bool {
	by, _ := s.author.Blame(id, nil)
	return by != nil && bornSince(id, s.began)
}

// noteMadeInTemp is for a folder that the command has visited.
func (s *Sentry) noteMadeInTemp(dir machine.Path) {
	if id := identify(dir.Resolve(".git")); s.isNewByCommand(id) {
		madeInTemp.Store(id, true)
	}
}

// Removes comes before the command removes the entry at path.
func (s *Sentry) Removes(path machine.Path) {
	if s != nil && sandbox.IsDotGit(path) {
		s.noteDisplaced(path.Dir())
	}
}

// noteMovedAway comes before the command moves the entry at path.
func (s *Sentry) noteMovedAway(path machine.Path) {
	if s.Removes(path); s.inTemp(path) && !s.hasCreated(path) {
		for _, dir := range landmarksBelow(path) {
			s.noteDisplaced(dir)
		}
	}
}

func (s *Sentry) noteDisplaced(top machine.Path) {
	if s.inTemp(top) && s.isUsersRepository(top) {
		displaced.Store(top, true)
	}
}

// leadsToUsersRepository reports whether a link or a moved folder at path would take the place of one.
func leadsToUsersRepository(path machine.Path) bool {
	for key := range displaced.Range {
		if top, _ := key.(machine.Path); path.Contains(top) {
			return true
		}
	}
	return false
}
