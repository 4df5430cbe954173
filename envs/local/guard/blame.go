package guard

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agent-sidecar/envs/local/guard/ledger"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A verdict says whose work a file is.
type verdict struct {
	// isCommands means that a confined command may have written it.
	isCommands bool
	// culprits are the running commands that did, and those that could have and keep no record.
	culprits []*Sentry
	// isStale means that somebody else is still changing the file, so that a later look has to decide.
	isStale bool
}

// isProven reports whether the record names a command that is still running.
func (v verdict) isProven() bool {
	return slices.ContainsFunc(v.culprits, func(s *Sentry) bool { return s.author != nil })
}

// orCulprit returns the sentry that counts and reports a takeback. Any may be the first to see the file.
func (s *Sentry) orCulprit(v verdict) *Sentry {
	if len(v.culprits) == 0 || slices.Contains(v.culprits, s) {
		return s
	}
	return v.culprits[0]
}

// blameLocked says whether a command has changed the file that is now at path, or has put it there.
func (g *Guard) blameLocked(path machine.Path) (v verdict) {
	ledger.Freeze(func() { v = g.blameFrozenLocked(path) })
	return v
}

func (g *Guard) blameFrozenLocked(path machine.Path) (v verdict) {
	file := sandbox.Identify(path)
	var above []sandbox.FileID
	for dir := path; dir != dir.Dir(); dir = dir.Dir() {
		above = append(above, sandbox.Identify(dir.Dir()))
	}
	for _, s := range g.suspectsLocked(path) {
		by, blamed := s.author, true
		if s.author != nil {
			by, blamed = s.author.Blame(file, above)
		}
		if v.isCommands = v.isCommands || blamed; blamed && by == s.author {
			v.culprits = append(v.culprits, s)
		}
	}
	return v
}

// attributeLocked says whose work this version of one of t's files is.
func (s *Sentry) attributeLocked(t sandbox.Trigger, path machine.Path, seen version) (v verdict) {
	ledger.Freeze(func() {
		if v = s.guard.blameFrozenLocked(path); v.isCommands {
			return
		}
		// A command could have swapped its own file for the user's since the first look.
		now, err := look(path)
		v.isStale = err != nil || !now.equal(seen)
		_, wasJudged := s.guard.accepted.latest(path) // as by another sentry, since this one's last look
		v.isCommands = !v.isStale && !s.watched[t.Path] && !wasJudged && s.wasActivatedFrozenLocked(t, path)
	})
	return v
}

// wasActivatedFrozenLocked reports whether a command may have made a trigger of a file without
// touching it. An earlier command could have left the file there, while no tool would read it.
func (s *Sentry) wasActivatedFrozenLocked(t sandbox.Trigger, path machine.Path) bool {
	isCommands := func(cause machine.Path) bool {
		return sandbox.Identify(cause) != sandbox.FileID{} && s.guard.blameFrozenLocked(cause).isCommands
	}
	if t.Via != "" && isCommands(t.Via) {
		return true
	} else if t.Kind == sandbox.Settings || t.Kind == sandbox.Link {
		return false
	}
	gitDir := t.Path.Dir()
	if slices.ContainsFunc([]string{"HEAD", "objects", "commondir"}, func(name string) bool { return isCommands(gitDir.Resolve(name)) }) {
		return true
	}
	// An old repository that nobody has moved here has come into sight, as by `git add -f` of an ignored one.
	since := s.author.Since().Add(-clockTick)
	for dir := path; dir != dir.Dir() && !slices.Contains(s.roots, dir); dir = dir.Dir() {
		changed, written := timesOf(dir)
		// A new entry sets both times of a folder, and a move only the first.
		if changed.After(since) && (dir == path || changed.After(written) && !isCommands(dir)) {
			return false
		}
	}
	return true
}

func timesOf(path machine.Path) (changed, written time.Time) {
	var stat unix.Stat_t
	if unix.Lstat(string(path), &stat) != nil {
		return time.Time{}, time.Time{}
	}
	return time.Unix(stat.Ctim.Unix()), time.Unix(stat.Mtim.Unix())
}

// An openedFile is a harmless version of a trigger's file, which a command has written or opened to write.
type openedFile struct {
	path machine.Path
	id   sandbox.FileID
	version
}

func (s *Sentry) noteOpenedLocked(path machine.Path, now version) {
	if s.author == nil || !now.mode.IsRegular() || !now.whole {
		return
	}
	id := sandbox.Identify(path)
	if by, _ := s.author.Blame(id, nil); by == s.author {
		s.opened = append(s.opened, openedFile{path, id, now})
	}
}

// renewOpenedLocked replaces the opened files with copies, as the command ends. A descriptor that it has passed
// to another executor's command then leads nowhere, and the user's next edit is not taken for its work.
func (s *Sentry) renewOpenedLocked() {
	for _, f := range s.opened {
		ledger.Freeze(func() {
			if by, _ := s.author.Blame(f.id, nil); by == s.author && sandbox.Identify(f.path) == f.id {
				_ = f.write(f.path) // if this fails, the file stays as it is
			}
		})
	}
}
