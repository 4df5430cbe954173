package sandbox

import (
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// WithAbsentTriggers adds to p's Layout a read-only rule for each config, commondir and hooks folder
// that git would use if it existed. It is for the back ends that can refuse to create a path.
func (p Profile) WithAbsentTriggers(l Layout) Layout {
	l = slices.Clone(l)
	for _, t := range p.Survey(p.guarded).Triggers {
		ofGit := t.Kind == GitCommonDir || t.Kind == GitConfig || t.Kind == GitHooks
		if !ofGit || exists(t.Path) || slices.ContainsFunc(p.Writable, t.Path.Contains) || deepest(p.made, t.Path) != "" {
			continue
		}
		// Only a folder with a rule of its own stays in place.
		if above := l.RuleFor(t.Path); above.Access == CanWrite && above.Path == t.Path.Dir() {
			l = append(l, Rule{Path: t.Path})
		}
	}
	return l
}

// TopSettings returns a test for the settings at the top of a root that lies in one of the user's repositories.
// Their tools have that folder open, so a back end that can refuses to create these. Other roots are left
// to be filled from a template or by a clone. mayHoldMore is for a link or a folder that is moved to the path.
func (p Profile) TopSettings() func(name machine.Path, mayHoldMore bool) bool {
	roots := p.rootsInUsersRepositories()
	return func(name machine.Path, mayHoldMore bool) bool {
		root := deepest(p.Writable, name)
		if root == name || !slices.Contains(roots, root) {
			return false
		}
		first, _, _ := strings.Cut(name.RelativeTo(root), "/")
		_, found := SettingAt(root.Resolve(first), name, mayHoldMore)
		return found
	}
}

func (p Profile) rootsInUsersRepositories() []machine.Path {
	return slices.DeleteFunc(slices.Clone(p.projects), func(root machine.Path) bool { return p.WritesEverywhere() || !p.inUsersRepository(root) })
}

func (p Profile) inUsersRepository(dir machine.Path) bool {
	if dotGit := dir.Resolve(gitName); exists(dotGit) {
		return !slices.Contains(p.made, dotGit)
	}
	return dir != dir.Dir() && p.inUsersRepository(dir.Dir())
}

// isAt reports whether a relative path is part of the setting in the folder where it starts.
func (s setting) isAt(relative string, mayHoldMore bool) bool {
	parts, folded := strings.Split(relative, "/"), strings.Split(fold(relative), "/")
	return slices.ContainsFunc(s.names, func(name string) bool {
		pattern := strings.Split(name, "/")
		shared := min(len(pattern), len(parts))
		return slices.EqualFunc(pattern[:shared], folded[:shared], matches) && (len(parts) >= len(pattern) || mayHoldMore) &&
			s.reads(parts[shared:], mayHoldMore)
	})
}
