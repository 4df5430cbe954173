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
// not find what a confined command has written. The repositories around the folders count too,
// since an approval can make one a root at any time.
func SearchPathOutside(ctx context.Context, env Environment, searchPath string, folders []machine.Path) (string, error) {
	paths := slices.Clone(folders)
	for entry := range strings.SplitSeq(searchPath, ":") {
		if path.IsAbs(entry) {
			paths = append(paths, machine.Path("/").Resolve(entry))
		}
	}
	info, err := env.Info(ctx)
	if err != nil {
		return "", err
	}
	files, err := env.Files().Read(ctx, slices.Concat(paths, dotGitsAbove(folders, info)), 0, sandbox.Unconfined())
	if err != nil {
		return "", err
	}
	files, dotGits := files[:len(paths)], files[len(paths):]
	shunned := slices.Clone(folders)
	for _, dotGit := range dotGits {
		switch {
		case dotGit.Err != nil || dotGit.Kind == machine.Missing:
		case dotGit.Link != nil:
			shunned = append(shunned, dotGit.Path.Dir(), dotGit.Link.At.Dir())
		default:
			shunned = append(shunned, dotGit.Path.Dir(), dotGit.Resolved.Dir())
		}
	}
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

// dotGitsAbove returns where a repository around one of folders would have its .git, short of the home folder.
func dotGitsAbove(folders []machine.Path, info machine.Info) (paths []machine.Path) {
	for _, folder := range folders {
		for dir := folder.Dir(); sandbox.DefaultRoots(dir, info) != nil; dir = dir.Dir() {
			paths = append(paths, dir.Resolve(".git"))
		}
	}
	return paths
}
