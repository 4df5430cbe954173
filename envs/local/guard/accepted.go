package guard

import (
	"slices"
	"time"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// accepted is what the triggers held before the running commands, and what the user has made of them since.
type accepted struct {
	// files has each one's versions, the latest last. A change of branch may bring an earlier one back.
	files        map[machine.Path][]version
	repositories map[sandbox.Repository]bool
}

func newAccepted() accepted {
	return accepted{files: map[machine.Path][]version{}, repositories: map[sandbox.Repository]bool{}}
}

func (a accepted) add(path machine.Path, v version) {
	const maxVersions = 8
	earlier := slices.DeleteFunc(a.files[path], v.equal)
	a.files[path] = append(earlier[max(0, len(earlier)-maxVersions):], v)
}

func (a accepted) latest(path machine.Path) (v version, ok bool) {
	if versions := a.files[path]; len(versions) > 0 {
		return versions[len(versions)-1], true
	}
	return version{}, false
}

// hasNamesake reports whether v is a copy of an accepted file with the same name.
func (a accepted) hasNamesake(path machine.Path, v version) bool {
	for other, versions := range a.files {
		if other.Base() == path.Base() && slices.ContainsFunc(versions, v.equal) {
			return true
		}
	}
	return false
}

// takeStockLocked accepts the triggers as they are, except for those that another command may be writing.
func (s *Sentry) takeStockLocked() {
	g, survey := s.guard, s.survey()
	type found struct {
		trigger, path machine.Path
		version
	}
	var stock []found
	for _, t := range survey.Triggers {
		if t.Kind != sandbox.Settings && !s.exposes(t.Path) || s.inClone(t) {
			continue
		}
		for path, v := range filesOf(t, s.exposes) {
			if !g.isStandInLocked(path, v) {
				stock = append(stock, found{t.Path, path, v})
			}
		}
	}
	// The others look afterwards, so they know of all in the stock that is their commands' work.
	g.inspectAllLocked(time.Time{})
	for _, f := range stock {
		if !slices.ContainsFunc(g.suspectsLocked(f.path), func(other *Sentry) bool { return other.watched[f.trigger] }) {
			g.accepted.add(f.path, f.version)
		}
	}
	for _, repo := range survey.Repositories {
		g.accepted.repositories[repo] = true
	}
	s.watched = pathsOf(survey.Triggers)
	s.foresee(survey)
}

func pathsOf(triggers []sandbox.Trigger) map[machine.Path]bool {
	paths := map[machine.Path]bool{}
	for _, t := range triggers {
		paths[t.Path] = true
	}
	return paths
}

// acceptLocked takes the triggers at and below paths for the user's work, with the new ones that they name.
func (g *Guard) acceptLocked(paths []machine.Path) {
	for _, s := range g.sentries {
		vouched, above := map[machine.Path]bool{}, map[machine.Path]bool{}
		var folders []machine.Path // the index may not have seen them yet
		for _, path := range paths {
			vouched[path] = true
			for dir := path.Dir(); !above[dir]; dir = dir.Dir() {
				if above[dir] = true; s.inRoots(dir) {
					folders = append(folders, dir)
				}
			}
		}
		for _, t := range s.survey(folders...).Triggers {
			whole := isBelowAny(vouched, t.Path) || !s.watched[t.Path] && t.Via != "" && isBelowAny(vouched, t.Via)
			if !whole && !above[t.Path] {
				continue
			}
			vouched[t.Path] = vouched[t.Path] || whole
			for path, v := range filesOf(t, func(machine.Path) bool { return true }) {
				if isBelowAny(vouched, path) {
					g.accepted.add(path, v)
				}
			}
		}
	}
}

// isBelowAny reports whether path, or a folder above it, is in the set.
func isBelowAny(set map[machine.Path]bool, path machine.Path) bool {
	return set[path] || path != path.Dir() && isBelowAny(set, path.Dir())
}
