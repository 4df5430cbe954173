package envs

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// SearchPathOutside returns a PATH of env's without its relative entries and those that lie in
// folders, such as a project's .venv/bin. It is for programs that run unconfined, which must
// not find what a confined command has written.
func SearchPathOutside(ctx context.Context, env Environment, searchPath string, folders []machine.Path) (string, error) {
	paths := slices.Clone(folders)
	for entry := range strings.SplitSeq(searchPath, ":") {
		if path.IsAbs(entry) {
			paths = append(paths, machine.Path("/").Resolve(entry))
		}
	}
	files, err := env.Files().Read(ctx, paths, 0, sandbox.Unconfined())
	if err != nil {
		return "", err
	}
	shunned := slices.Clone(folders)
	for _, folder := range files[:len(folders)] {
		shunned = append(shunned, folder.Resolved)
	}
	var kept []string
	for _, entry := range files[len(folders):] {
		holds := func(folder machine.Path) bool { return folder.Contains(entry.Path) || folder.Contains(entry.Resolved) }
		if !slices.ContainsFunc(shunned, holds) {
			kept = append(kept, string(entry.Path))
		}
	}
	return cmp.Or(strings.Join(kept, ":"), "/usr/bin:/bin"), nil // an empty PATH stands for the cwd
}
