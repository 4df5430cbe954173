package guard

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

const (
	// maxPasses bounds one inspection. A pass leaves alone what a file that it has taken back had named.
	maxPasses = 4
	// maxStrikes is how often one file is taken back before the command that wrote it is stopped.
	// One that keeps putting it back would sooner or later beat the sentry to the user's editor.
	maxStrikes = 5
)

func (s *Sentry) inspectLocked(since time.Time) (tookBack bool) {
	if !slices.Contains(s.guard.sentries, s) {
		return false
	}
	for _, other := range s.guard.sentries {
		other.noticeSlipsLocked()
	}
	for range maxPasses {
		if s.indexed = s.guard.index.Landmarks(s.roots, since); !s.passLocked(s.profile.Survey(s.indexed)) {
			break
		}
		tookBack = true
	}
	return tookBack
}

func (s *Sentry) passLocked(survey *sandbox.Survey) (tookBack bool) {
	g := s.guard
	s.foresee(survey)
	s.noteMadeLocked(survey.Repositories)
	s.opened = nil
	void, watched := map[machine.Path]bool{}, map[machine.Path]bool{}
	for _, t := range survey.Triggers {
		if t.Via != "" && isBelowAny(void, t.Via) {
			void[t.Path] = true
			continue
		}
		if watched[t.Path] = true; !s.exposes(t.Path) || s.inClone(t) || g.mayBecomeCloneLocked(t) {
			continue
		}
		namedByUser := !s.watched[t.Path] && t.Via != "" && !g.blameLocked(t.Via).isCommands && changedSince(t.Via, s.began)
		for path, now := range filesOf(t, s.exposes) {
			if !s.exposes(path) || g.isStandInLocked(path, now) {
				continue
			} else if slices.ContainsFunc(g.accepted.files[path], now.equal) {
				g.accepted.add(path, now) // it is the latest again
				s.noteOpenedLocked(path, now)
				continue
			}
			harm, rest := s.judge(t, path, now)
			if harm == "" {
				if t.Kind == sandbox.GitConfig {
					g.accepted.add(path, now)
				}
				s.noteOpenedLocked(path, now)
				continue
			}
			switch verdict := s.attributeLocked(t, path, now); {
			case namedByUser || g.grantedLocked(t, path) || g.aside[path].wasFetched(now) || !verdict.isProven() && g.excusedLocked(path):
				g.acceptLocked([]machine.Path{path})
			case verdict.isCommands && t.MayBeTemporary(path) && isBeingWritten(path, verdict.culprits): // a later look decides
			case verdict.isCommands:
				culprit := s.orCulprit(verdict)
				culprit.takeBackLocked(path, now, rest, harm, verdict.culprits)
				culprit.vacated[path] = t
				void[path], tookBack = true, true
			case !verdict.isStale:
				g.accepted.add(path, now)
			}
		}
	}
	s.watched = watched
	return tookBack
}

// isBeingWritten reports whether one of these commands may be about to rename the file, as sed -i does.
func isBeingWritten(path machine.Path, culprits []*Sentry) bool {
	const patience = 2 * time.Second
	changed, _ := timesOf(path)
	return time.Since(changed) < patience && slices.ContainsFunc(culprits, func(s *Sentry) bool { return !s.hasExited })
}

// grantedLocked reports whether the user has let a running command write this very file.
func (g *Guard) grantedLocked(t sandbox.Trigger, path machine.Path) bool {
	return slices.ContainsFunc(g.sentries, func(s *Sentry) bool { return s.profile.Grants(t, path) })
}

func (s *Sentry) noteMadeLocked(repositories []sandbox.Repository) {
	g := s.guard
	for _, repo := range repositories {
		if g.accepted.repositories[repo] {
			continue
		}
		g.accepted.repositories[repo] = true
		for _, dir := range []machine.Path{repo.GitDir, repo.Top} {
			if id := sandbox.Identify(dir); dir != "" && s.exposes(dir) && bornSince(id, s.began) && g.blameLocked(repo.GitDir).isCommands {
				made.Store(id, true)
			}
		}
	}
}

// inClone reports a setting that came with a repository which a command has put into a new folder.
// It runs only once the user opens that folder, as with any project that they fetch.
func (s *Sentry) inClone(t sandbox.Trigger) bool {
	if !hasMade() {
		return false
	}
	for dir := t.Folder; s.inRoots(dir) && !slices.Contains(s.roots, dir); dir = dir.Dir() {
		if Made(dir) {
			return dir.Contains(sandbox.FollowLinks(t.Path))
		}
	}
	return false
}

// mayBecomeCloneLocked reports a setting in a folder that a running command has made. It is judged when
// that exits, since a scaffolder or a copy may well write the settings long before the repository.
func (g *Guard) mayBecomeCloneLocked(t sandbox.Trigger) bool {
	return t.Kind == sandbox.Settings && t.Folder != "" && t.Via == "" &&
		slices.ContainsFunc(g.sentries, func(s *Sentry) bool { return !s.hasExited && s.hasCreated(t.Folder) })
}

// judge returns why a new version of a file must go, if it must, and what is to take its place, if anything.
func (s *Sentry) judge(t sandbox.Trigger, path machine.Path, now version) (harm string, rest *version) {
	before, existed := s.guard.accepted.latest(path)
	if existed && before.whole {
		rest = &before
	}
	harm = fmt.Sprintf("it can make %s run programs by itself", t.Tool)
	isText := now.mode.IsRegular() && now.whole
	var harmless bool
	switch t.Kind {
	case sandbox.Settings: // as when a package is moved or copied
		harmless = t.Folder != "" && s.inRoots(t.Folder) && !slices.Contains(s.roots, t.Folder) && s.guard.accepted.hasNamesake(path, now) ||
			isText && s.copiesProjectToTemp(path, now)
	case sandbox.GitFile: // the folder that it names is inspected like any other
		target, direct := directly(sandbox.PointerTarget(path.Dir(), path, now.data))
		harmless = isText && (len(now.data) == 0 || direct && s.mayLeadTo(path, target))
	case sandbox.GitCommonDir: // as `git worktree add` writes it
		target, direct := directly(sandbox.PointerTarget(path.Dir(), path, now.data))
		harmless = isText && (len(now.data) == 0 || direct && target.Resolve("worktrees") == path.Dir().Dir())
	case sandbox.GitConfig:
		if isText {
			return s.judgeConfig(path, now, rest)
		}
	case sandbox.GitHooks: // a new worktree has its own copy of those that the project tracks
		harmless = isText && (s.copiesProjectHook(path, now) || s.copiesProjectToTemp(path, now))
	case sandbox.Link:
	}
	if harmless {
		return "", nil
	}
	return harm, rest
}

// copiesProjectHook reports whether a file of a new working tree is the same as the read-only one in its place in a root.
func (s *Sentry) copiesProjectHook(path machine.Path, now version) bool {
	top := path.Dir()
	for top != "/" && !Made(top) {
		top = top.Dir()
	}
	return top != "/" && s.copiesRoot(top, path, now)
}

// copiesProjectToTemp is the same for a temporary copy or worktree of a root, in which git would miss the file.
func (s *Sentry) copiesProjectToTemp(path machine.Path, now version) bool {
	temp, found := s.tempFolder(path)
	for top := path.Dir(); found && len(top) > len(temp); top = top.Dir() {
		if s.copiesRoot(top, path, now) {
			return true
		}
	}
	return false
}

func (s *Sentry) copiesRoot(top, path machine.Path, now version) bool {
	return slices.ContainsFunc(s.roots, func(root machine.Path) bool {
		original := root.Resolve(path.RelativeTo(top))
		v, err := look(original)
		return err == nil && v.equal(now) && len(s.guard.suspectsLocked(original)) == 0
	})
}

// directly reports whether path has no link on its way. One such as /proc/self/cwd would lead git elsewhere than us.
func directly(path machine.Path) (target machine.Path, ok bool) {
	target = sandbox.FollowLinks(path)
	return target, target == machine.Path("/").Resolve(string(path))
}

// judgeConfig keeps the keys that are harmless, and those that the file had before.
func (s *Sentry) judgeConfig(path machine.Path, now version, before *version) (harm string, rest *version) {
	var earlier []sandbox.GitEntry
	if before != nil {
		earlier, _ = sandbox.ParseGitConfig(before.data)
	}
	entries, err := sandbox.ParseGitConfig(now.data)
	var keys []string
	// The user's own config is lent to a command for branches and new remotes. Their hooks and addresses must stay.
	lent := slices.Contains(s.profile.Writable, path)
	for _, e := range earlier {
		if lent && (!e.Harmless() || isAddress(e)) && !slices.Contains(entries, e) {
			keys = append(keys, e.Key())
		}
	}
	entries = slices.DeleteFunc(entries, func(e sandbox.GitEntry) bool {
		if e.Key() == "core.worktree" { // a submodule has it
			if top, direct := directly(sandbox.JoinAsIs(path.Dir(), e.Value)); direct && (s.inRoots(top) || s.inTempOrCaches(path) && s.inTempOrCaches(top)) {
				return false
			}
		}
		if e.Harmless() && (!lent || !redirects(e, earlier)) || slices.Contains(earlier, e) {
			return false
		}
		keys = append(keys, e.Key())
		return true
	})
	// A key that was overwritten gets its old value back.
	entries = append(entries, slices.DeleteFunc(earlier, func(e sandbox.GitEntry) bool {
		return !slices.Contains(keys, e.Key()) || slices.Contains(entries, e)
	})...)
	rest = &version{mode: now.mode, data: sandbox.FormatGitConfig(entries), whole: true}
	switch {
	case err != nil && before != nil:
		return "it cannot be checked for settings that make git run programs", before
	case err != nil:
		return "it cannot be checked for settings that make git run programs", rest
	case len(keys) > 0:
		return fmt.Sprintf("it sets %.200q, which may make git run programs by itself", strings.Join(slices.Compact(keys), ", ")), rest
	}
	return "", nil
}

func isAddress(e sandbox.GitEntry) bool {
	return e.Section == "remote" && (e.Name == "url" || e.Name == "pushurl")
}

// redirects reports whether e gives an address to a remote that had one.
func redirects(e sandbox.GitEntry, earlier []sandbox.GitEntry) bool {
	return isAddress(e) && slices.ContainsFunc(earlier, func(old sandbox.GitEntry) bool { return isAddress(old) && old.Subsection == e.Subsection })
}

func (s *Sentry) takeBackLocked(path machine.Path, now version, rest *version, harm string, culprits []*Sentry) {
	g, news := s.guard, machine.Takeback{Path: path, Reason: harm}
	kept, err := s.keeper.setAside(path, now, rest)
	if news.KeptAt = kept.at; kept.at != "" {
		g.aside[path] = kept
	}
	if err != nil {
		news.Failure = err.Error()
	} else if rest != nil {
		g.accepted.add(path, *rest)
	}
	if s.strikes[path]++; s.strikes[path] >= maxStrikes {
		for _, culprit := range culprits {
			if culprit.stop != nil {
				go culprit.stop()
			}
		}
		news.Stopped = len(culprits) > 0
	}
	if s.strikes[path] <= maxStrikes {
		s.tellLocked(news)
	}
}

func changedSince(path machine.Path, since time.Time) bool {
	info, err := os.Lstat(string(path))
	return err == nil && info.ModTime().After(since.Add(-clockTick))
}
