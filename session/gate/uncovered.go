package gate

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/session/policy"
)

// A script that destroys more files than this, or with more wildcards, asks without a look at them.
const (
	maxOverwrites = 10_000
	maxWildcards  = 64
)

// What tools generate, and can generate again.
var (
	generatedFolders = strings.Fields(`build dist out target bin obj coverage node_modules __pycache__ venv .venv
		.cache .next .nuxt .gradle .tox .pytest_cache .mypy_cache .ruff_cache`)
	generatedEndings = strings.Fields(".o .a .so .pyc .class .test .out .log .tmp .pid .prof")
)

// uncoveredLoss says which file a script plainly destroys that undo could not bring back, or nothing.
// It asks the machine only about a script that names such a file in the workspace.
func uncoveredLoss(ctx context.Context, t *Turn, place *envs.Place, cwd machine.Path, script *policy.Script) (string, error) {
	if !place.Profile.Writes() || t.FullAccess() {
		return "", nil
	}
	env := t.Environments.Environment(place.ID)
	paths, unlessFolder, all := overwrittenPaths(ctx, place, cwd, script)
	if !all {
		return fmt.Sprintf("it removes or overwrites over %d files, or has over %d wildcards, so it cannot be checked whether undo covers them", maxOverwrites, maxWildcards), nil
	}
	gaps, err := gapsAt(ctx, env, place, paths)
	if err == nil && len(gaps) > 0 && len(unlessFolder) > 0 {
		var files []machine.File
		files, err = place.Files.Read(ctx, unlessFolder, 0, place.Profile)
		for i, file := range files {
			if file.Kind == machine.Directory {
				at := slices.Index(paths, unlessFolder[i])
				paths = slices.Delete(paths, at, at+1)
			}
		}
		if err == nil {
			gaps, err = gapsAt(ctx, env, place, paths)
		}
	}
	if err != nil {
		return "", fmt.Errorf("not run, because it could not be checked whether undo covers its files: %w", err)
	} else if len(gaps) == 0 {
		return "", nil
	}
	return fmt.Sprintf("it removes or overwrites %q, which undo does not cover, because %s", gaps[0].Path.RelativeTo(place.Cwd), gaps[0].Reason), nil
}

func gapsAt(ctx context.Context, env envs.Environment, place *envs.Place, paths []machine.Path) ([]machine.Gap, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	gaps, err := env.Tree().Gaps(ctx, place.Roots(), paths, place.Profile)
	return slices.DeleteFunc(gaps, func(gap machine.Gap) bool { return isDisposable(place, gap.Path) }), err
}

// overwrittenPaths returns the paths worth asking about, and those of them that are safe if they are folders.
func overwrittenPaths(ctx context.Context, place *envs.Place, cwd machine.Path, script *policy.Script) (paths, unlessFolder []machine.Path, all bool) {
	here := *place
	here.Cwd = cwd
	wildcards := 0
	for _, overwrite := range script.Writes() {
		named := here.Resolve(overwrite.Name)
		if overwrite.Appends || isDisposable(place, named) {
			continue
		}
		matches := []machine.Path{named}
		if strings.ContainsAny(named.Base(), "*?[") {
			wildcards++
			matches = append(matches, expand(ctx, place, named)...)
		}
		if paths = append(paths, matches...); len(paths) > maxOverwrites || wildcards > maxWildcards {
			return nil, nil, false
		}
		if overwrite.UnlessFolder {
			unlessFolder = append(unlessFolder, matches...)
		}
	}
	return paths, unlessFolder, true
}

// expand matches the wildcards in the last part of a path, as a shell would.
func expand(ctx context.Context, place *envs.Place, pattern machine.Path) (matches []machine.Path) {
	entries, _, _ := place.Files.Walk(ctx, pattern.Dir(), machine.WalkLimits{Depth: 1, Entries: 5 * maxOverwrites}, place.Profile) // it may be missing
	for _, entry := range entries {
		name := entry.Path.Base()
		if ok, _ := path.Match(pattern.Base(), name); ok && (name[0] != '.' || pattern.Base()[0] == '.') && !isDisposable(place, entry.Path) {
			matches = append(matches, entry.Path)
		}
	}
	return matches
}

// isDisposable reports whether a path is a device, a temporary file or build output.
func isDisposable(place *envs.Place, file machine.Path) bool {
	holds := func(dir machine.Path) bool { return dir.Contains(file) }
	if holds("/dev") || slices.Contains(generatedEndings, path.Ext(file.Base())) {
		return true
	}
	for _, root := range place.Roots() {
		if holds(root) && !slices.Contains(place.Info.TempDirs, root) {
			if root.Contains(place.Info.Home) && file.Dir() == place.Info.Home.Resolve("bin") { // the user's own programs
				return false
			}
			return slices.ContainsFunc(strings.Split(file.RelativeTo(root), "/"), func(name string) bool { return slices.Contains(generatedFolders, name) })
		}
	}
	return slices.ContainsFunc(place.Info.TempDirs, holds)
}
