package guard

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// This file and drafts.go answer a supervisor, which asks before each change that it makes for the command.
// So the user's tools never see a harmful file, not even until the sentry's next look.

// Screens reports whether a tool could run a file at path unasked, so that the command may only write a draft of it.
func (s *Sentry) Screens(path machine.Path) bool {
	s.noteChange(path)
	_, found := s.triggerAt(path, false)
	return found
}

// triggerAt leaves out the settings in a folder that the command has made, if they apply only once the user opens that folder.
func (s *Sentry) triggerAt(path machine.Path, mayHoldMore bool) (sandbox.Trigger, bool) {
	if s == nil {
		return sandbox.Trigger{}, false
	}
	outlook := (*s.outlook.Load())()
	for entry := path; entry != entry.Dir(); entry = entry.Dir() {
		t, found := outlook.Named(entry, path, mayHoldMore)
		if !found {
			t, found = s.triggerByName(entry, path, mayHoldMore)
		}
		if found && !s.inClone(t) && !s.profile.Grants(t, path) {
			return t, true
		}
	}
	return sandbox.Trigger{}, false
}

func (s *Sentry) triggerByName(entry, path machine.Path, mayHoldMore bool) (sandbox.Trigger, bool) {
	dir := entry.Dir()
	if entry == path && sandbox.IsDotGit(path) {
		return sandbox.Trigger{Path: path, Kind: sandbox.GitFile, Tool: "git"}, s.screensGitIn(dir)
	}
	if t, found := sandbox.ControlAt(entry, path); found {
		return t, s.screensGitIn(dir) && isGitFolder(dir, entry.Base())
	}
	t, found := sandbox.SettingAt(entry, path, mayHoldMore)
	return t, found && !s.profile.InPackages(dir) && (s.inRoots(dir) && (t.Folder == "" || !s.hasCreated(dir)) || s.inOlderTemp(dir))
}

func (s *Sentry) screensGitIn(dir machine.Path) bool {
	return s.inRootsOrGitFolder(dir) || s.inTempOrCaches(dir)
}

func isGitFolder(dir machine.Path, newEntry string) bool {
	return gitPlaces.has(dir) || sandbox.WouldBeGitFolder(dir, newEntry)
}

func (s *Sentry) hasCreated(dir machine.Path) bool {
	id := sandbox.Identify(dir)
	return bornSince(id, s.began) && s.author.IsCreated(id)
}

// Admit comes before the command makes an entry of this type at path. from is set if it moves the entry there.
// It fails with EXDEV for a folder that has to be copied, so that each of its files is screened.
func (s *Sentry) Admit(path, from machine.Path, kind fs.FileMode) error {
	if s == nil {
		return nil
	}
	if s.noteChange(path); from != "" && kind.IsDir() {
		s.noteMove(path)
	}
	if isEmptyFolder := kind.IsDir() && from == ""; !kind.IsRegular() && !isEmptyFolder && s.couldSmuggle(path, from) {
		if kind.IsDir() {
			return syscall.EXDEV
		}
		return syscall.EROFS
	}
	if dir := path.Dir(); sandbox.IsDotGit(path) && s.inRoots(dir) && !slices.Contains(s.roots, dir) && len(readFolder(dir)) == 0 {
		made.Store(sandbox.Identify(dir), true) // an empty folder, such as a submodule's, is as good as a new one
	}
	if dir := path.Dir(); sandbox.MarksGitFolder(path, kind.IsDir()) && s.screensGitIn(dir) &&
		!sandbox.WouldBeGitFolder(dir, "") && sandbox.WouldBeGitFolder(dir, path.Base()) {
		return s.vetControls(dir)
	}
	return nil
}

// couldSmuggle reports whether a link or a moved folder would give a tool files that were never screened.
func (s *Sentry) couldSmuggle(path, from machine.Path) bool {
	if _, found := s.triggerAt(path, true); found || (*s.outlook.Load())().Leads(path) {
		return true
	}
	switch {
	case !s.screensGitIn(path):
		return false
	case from == "":
		return len(gitPlaces.in(path)) > 0
	}
	m := move{from, path}
	return !s.mayLeadTo(path, from) || slices.ContainsFunc(gitPlaces.in(path), m.leavesLinkTo) || !s.admitPointers(m)
}

// vetControls is for a folder that is about to become a git folder. Its config and hooks were ordinary
// files so far, which the command may still have open. So even the harmless ones are replaced with copies.
func (s *Sentry) vetControls(dir machine.Path) (err error) {
	mu.Lock()
	defer mu.Unlock()
	gitPlaces.add(dir)
	for _, t := range sandbox.ControlsOf(dir) {
		for path := range filesOf(t, s.exposes) {
			candidate := besideName(path)
			if failure := rename(path, candidate); failure != nil {
				return failure
			}
			err = errors.Join(err, s.submitLocked(t, candidate, path))
		}
	}
	return err
}
