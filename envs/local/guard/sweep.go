package guard

import (
	"fmt"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// This file is for the places that the index does not show: temporary folders, and the depths of ignored ones.
// Tests keep their fixtures there, so the settings in a folder that a command has made stay until its last process has ended.

// noteChange is told of each file that the command is about to make or write.
func (s *Sentry) noteChange(path machine.Path) {
	if s == nil {
		return
	}
	if i := slices.IndexFunc(s.roots, func(root machine.Path) bool { return root.Contains(path) }); i >= 0 {
		s.trail.noteFile(s.roots[i], path)
	} else if temp, found := s.tempFolder(path); found {
		s.trail.noteFile(temp, path)
	}
}

// noteMove spares package managers the search of what they move. Their repositories in a workspace are screened anyway.
func (s *Sentry) noteMove(to machine.Path) {
	if s.inRoots(to) && !s.profile.InPackages(to) || s.inTemp(to) {
		s.trail.noteMove(to)
	}
}

// sweepLocked takes back what the command has left in these folders, and no look has seen. A test suite may
// leave hundreds of files each time. So they make one piece of news, and stay in their folders to go with those.
func (s *Sentry) sweepLocked(folders []machine.Path) {
	slices.Sort(folders)
	folders = slices.DeleteFunc(slices.Compact(folders), func(dir machine.Path) bool {
		return slices.Contains(s.roots, dir) || slices.Contains(s.indexed, dir) || s.inRootsOrGitFolder(dir) && sandbox.InsideGit(string(dir))
	})
	if len(folders) == 0 {
		return
	}
	survey := s.profile.Survey(folders)
	s.noteMadeLocked(slices.DeleteFunc(survey.Repositories, func(repo sandbox.Repository) bool { return !s.inRoots(repo.GitDir) }))
	var taken []machine.Takeback
	for _, t := range survey.Triggers {
		if s.watched[t.Path] || !s.inRoots(t.Path) && !s.inTemp(t.Path) || s.inClone(t) {
			continue
		}
		for path, now := range filesOf(t, s.exposes) {
			if news, isTaken := s.sweepFileLocked(t, path, now); isTaken && news.Failure != "" {
				s.tellLocked(news)
			} else if isTaken {
				taken = append(taken, news)
			}
		}
	}
	if len(taken) > 1 {
		taken[0].Reason += fmt.Sprintf(" (as can %d more in temporary or ignored folders, whose names now end in %s too)", len(taken)-1, asideSuffix)
	}
	if len(taken) > 0 {
		s.tellLocked(taken[0])
	}
}

func (s *Sentry) sweepFileLocked(t sandbox.Trigger, path machine.Path, now version) (news machine.Takeback, isTaken bool) {
	g := s.guard
	if slices.ContainsFunc(g.accepted.files[path], now.equal) || g.isStandInLocked(path, now) || g.grantedLocked(t, path) {
		return news, false
	}
	v := g.blameLocked(path)
	if !v.isCommands {
		return news, false
	} else if culprit := s.orCulprit(v); culprit != s && culprit.author != nil { // which may still need it
		culprit.noteChange(path)
		return news, false
	}
	harm, rest := s.judgeDraft(t, path, now)
	if harm == "" {
		s.noteOpenedLocked(path, now)
		return news, false
	}
	kept, err := setBeside(path, now, rest)
	if fresh := besideName(path); err == nil && kept.moveTo(fresh) == nil { // a copy, which passes for the user's if they move it back
		kept.at = fresh
	}
	if news = (machine.Takeback{Path: path, Reason: harm, KeptAt: kept.at}); err != nil {
		news.Failure = err.Error()
	}
	return news, true
}
