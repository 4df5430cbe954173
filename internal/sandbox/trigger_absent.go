package sandbox

import "slices"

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
