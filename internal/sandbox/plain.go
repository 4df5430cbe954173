package sandbox

import (
	"slices"

	"agent-sidecar/internal/machine"
)

// Unknowns returns the paths that have to be looked at before [Profile.Plain].
// If there are none, any executor can enforce p as it is.
func (p Profile) Unknowns() []machine.Path {
	if p.disabled || p.Home == "" {
		return nil
	}
	paths := append(storesBelow(p.Home), p.Home)
	if p.DefaultRoot != "" {
		paths = append(paths, p.DefaultRoot)
	}
	return paths
}

// Plain returns p for an executor that knows nothing of credential stores or
// default roots, such as Codex's. It decides what [Profile.Resolve] would decide
// over there, from the files at [Profile.Unknowns].
func (p Profile) Plain(files []machine.File) Profile {
	plain, resolved := p, map[machine.Path]machine.Path{}
	for _, file := range files {
		if file.Err == nil && (file.Kind == machine.Regular || file.Kind == machine.Directory) {
			resolved[file.Path] = file.Resolved
		}
	}
	home := resolved[p.Home]
	if root := resolved[p.DefaultRoot]; root == "/" || fold(root).Contains(fold(home)) {
		plain.dropDefaultRoot()
	}
	plain.ReadOnly = slices.Concat(p.ReadOnly, p.grantedGitControls())
	plain.AllowRead = slices.Clone(p.AllowRead)
	for _, store := range storesBelow(p.Home) {
		target, exists := resolved[store]
		if !exists || !p.HideCredentials || target.Contains(home) {
			continue
		}
		plain.credentials.add(target)
		for _, glob := range p.AllowRead {
			if fixed, pattern := SplitGlob(glob); store.Contains(fixed) {
				plain.AllowRead = append(plain.AllowRead, joinGlob(target.Resolve(fixed.RelativeTo(store)), pattern))
			} else if globCovers(glob, store) {
				plain.AllowRead = append(plain.AllowRead, QuoteGlob(target))
			}
		}
	}
	return plain
}
