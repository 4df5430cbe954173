package guidance

import (
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
)

// gitFiles show whether a folder is the root of a repository, and which submodules it has.
var gitFiles = []string{".git", ".git/HEAD", ".gitmodules"}

// maxGitFile is how much of each is read, at the least.
const maxGitFile = 32 << 10

// findRoots returns the root of the repository that holds dirs[0], followed by those of
// its superprojects. Outside a repository, it returns dirs[0]. Each of dirs is the parent of the one before.
func (p project) findRoots(dirs []machine.Path) (roots []machine.Path) {
	for _, dir := range dirs {
		if !p.isRepository(dir) {
			continue
		}
		if len(roots) > 0 && !p.hasSubmodule(dir, roots[len(roots)-1]) {
			break
		}
		roots = append(roots, dir)
	}
	if len(roots) > 0 {
		return roots
	}
	// With no real repository around it, even an empty .git is the best sign of where the project starts.
	marked := slices.IndexFunc(dirs, func(dir machine.Path) bool {
		kind := p.at[dir.Resolve(".git")].Kind
		return kind == machine.Directory || kind == machine.Regular
	})
	return []machine.Path{dirs[max(marked, 0)]}
}

// isRepository passes over an empty .git, which sandboxes and other tools leave behind.
func (p project) isRepository(dir machine.Path) bool {
	git, head := p.at[dir.Resolve(".git")], p.at[dir.Resolve(".git/HEAD")]
	if git.Kind == machine.Directory {
		return head.Kind != machine.Missing || head.Link != nil || head.Err != nil
	}
	return git.Kind == machine.Regular && git.Size > 0
}

func (p project) hasSubmodule(root, dir machine.Path) bool {
	for line := range strings.Lines(clean(p.at[root.Resolve(".gitmodules")].Data)) {
		key, value, _ := strings.Cut(line, "=")
		if strings.TrimSpace(key) == "path" && root.Resolve(strings.Trim(value, " \t\n\"")) == dir {
			return true
		}
	}
	return false
}

// rootOf returns the root of the innermost repository that holds one of the project's folders.
func (p project) rootOf(dir machine.Path) machine.Path {
	return p.roots[slices.IndexFunc(p.roots, func(root machine.Path) bool { return root.Contains(dir) })]
}
