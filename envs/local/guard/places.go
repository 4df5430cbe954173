package guard

import (
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// gitPlaces has every git folder that commands of this process have written to or pointed at, and gitPointers
// every file that points at one. The path to a repository that an editor has opened must not come to lead
// elsewhere, and neither must a relative pointer.
var gitPlaces, gitPointers pathSet

// noteGitPlace records where a harmless file of git's has been put, and where it points.
func noteGitPlace(t sandbox.Trigger, path machine.Path, v version) {
	switch t.Kind {
	case sandbox.GitFile, sandbox.GitCommonDir:
		gitPointers.add(path)
		if len(v.data) > 0 {
			gitPlaces.add(v.pointsTo(path))
		}
	case sandbox.GitConfig:
		if t.Via == "" {
			gitPlaces.add(path.Dir())
		}
	case sandbox.Settings, sandbox.Link, sandbox.GitHooks:
	}
}

// A move is a rename that is about to happen.
type move struct{ from, to machine.Path }

// leavesLinkTo reports whether there will be a link on the way to path afterwards.
func (m move) leavesLinkTo(path machine.Path) bool {
	if m.to.Contains(path) {
		path = m.from.Resolve(path.RelativeTo(m.to))
	}
	return sandbox.FollowLinks(path) != path
}

// admitPointers reports whether the command could also have written each pointer where m takes it, and records them there.
func (s *Sentry) admitPointers(m move) bool {
	for _, old := range gitPointers.in(m.from) {
		v, err := look(old)
		if err != nil || len(v.data) == 0 {
			continue // it is gone, or leads nowhere
		}
		pointer := m.to.Resolve(old.RelativeTo(m.from))
		target, known := plainTarget(pointer, v)
		staysWithItsRepository := sandbox.IsDotGit(pointer) || target.Resolve("worktrees") == pointer.Dir().Dir() && m.to.Contains(target)
		if !known || !staysWithItsRepository || !s.mayLeadTo(pointer, target) || m.leavesLinkTo(target) {
			return false
		}
		gitPointers.add(pointer)
		gitPlaces.add(target)
	}
	return true
}

// plainTarget returns where v leads as this pointer, going by names alone. Those cannot tell
// if it enters a folder and leaves it again, since that may be a link.
func plainTarget(pointer machine.Path, v version) (target machine.Path, known bool) {
	target = machine.Path("/").Resolve(string(sandbox.PointerTarget(pointer.Dir(), pointer, v.data)))
	text := string(sandbox.PointerTarget("", pointer, v.data)) + "/"
	for strings.HasPrefix(text, "/../") {
		text = strings.TrimPrefix(text, "/..")
	}
	return target, !strings.Contains(text, "/../")
}
