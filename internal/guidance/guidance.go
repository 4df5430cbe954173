// Package guidance finds what people have written for the agent on a machine:
// AGENTS.md files and skills.
package guidance

import (
	"context"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Files is a machine's file system.
type Files interface {
	Read(ctx context.Context, paths []machine.Path, limit int64, profile *sandbox.Profile) ([]machine.File, error)
	Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile *sandbox.Profile) ([]machine.Entry, bool, error)
}

// A Query says where to look.
type Query struct {
	Files   Files
	Profile *sandbox.Profile

	Dir machine.Path
	// Project extends the search from Dir up to its git root, if it has one.
	Project bool
	// MaxBytes is shared among the AGENTS.md files.
	MaxBytes int

	// Skills asks for skills too: the project's, and those below SkillRoots.
	Skills     bool
	SkillRoots []machine.Path
}

// Found is the answer to a Query.
type Found struct {
	Documents []Document // outermost first
	Skills    []Skill    // most specific first
	Warnings  []string
}

// Find costs one round trip, and two more only if it finds a folder of skills.
func Find(ctx context.Context, q Query) (Found, error) {
	dirs := []machine.Path{q.Dir}
	for dir := q.Dir; q.Project && dir != dir.Dir(); dir = dir.Dir() {
		dirs = append(dirs, dir.Dir())
	}
	// The git root is not known yet, so ask for everything that could matter.
	var paths []machine.Path
	for _, dir := range dirs {
		paths = append(paths, dir.Resolve(".git"), dir.Resolve(overrideName), dir.Resolve(documentName))
	}
	if q.Skills {
		paths = append(paths, q.skillRoots(dirs)...)
	}
	files, err := q.Files.Read(ctx, paths, int64(q.MaxBytes), q.Profile)
	if err != nil {
		return Found{}, err
	}
	at := make(map[machine.Path]machine.File, len(files))
	for i, file := range files {
		at[paths[i]] = file
	}

	root := slices.IndexFunc(dirs, func(dir machine.Path) bool {
		kind := at[dir.Resolve(".git")].Kind
		return kind == machine.Directory || kind == machine.Regular
	})
	dirs = dirs[:max(root, 0)+1]

	var found Found
	found.addDocuments(dirs, at, q.MaxBytes)
	if q.Skills {
		roots := slices.DeleteFunc(q.skillRoots(dirs), func(root machine.Path) bool { return at[root].Kind != machine.Directory })
		err = found.addSkills(ctx, q, roots)
	}
	return found, err
}

func (q Query) skillRoots(dirs []machine.Path) []machine.Path {
	var roots []machine.Path
	if q.Project {
		for _, dir := range dirs {
			roots = append(roots, dir.Resolve(".agents/skills"), dir.Resolve(".codex/skills"))
		}
	}
	return append(roots, q.SkillRoots...)
}
