// Package guidance finds what people have written for the agent on a machine:
// AGENTS.md files and skills.
package guidance

import (
	"cmp"
	"context"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// A Reader reads a machine's files.
type Reader interface {
	Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error)
}

// Files is a machine's file system.
type Files interface {
	Reader
	Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) ([]machine.Entry, bool, error)
}

// A Query says where to look.
type Query struct {
	Files Files
	// Lookout, if set, makes the one read that Find needs for the Documents.
	Lookout Reader
	Profile sandbox.Profile

	Dir machine.Path
	// Project extends the search from Dir up to its git root, if it has one.
	// A project's links must stay inside it, unless AllowRead covers where they
	// lead, or they are in Home itself and so the user's own.
	Project   bool
	Home      machine.Path
	AllowRead []string
	// MaxBytes is shared among the AGENTS.md files.
	MaxBytes int

	// Skills asks for skills too: the project's, and those below SkillRoots and CommandRoots.
	// The project's Settings come with them, since both are read once in a turn.
	Skills       bool
	SkillRoots   []machine.Path
	CommandRoots []machine.Path
	// SkillOff, if set, reports the skills that the user has turned off.
	SkillOff func(name string, file machine.File) bool
}

// Found is the answer to a Query.
type Found struct {
	Documents []Document // outermost first
	Skills    []Skill    // most specific first
	Settings  []Settings // outermost first
	Warnings  []string
}

// Find costs one round trip, and two more only if it finds a folder of skills.
func Find(ctx context.Context, q Query) (Found, error) {
	names, others := documentNames, []machine.Path(nil)
	if q.Skills {
		others = slices.Concat(q.SkillRoots, q.CommandRoots)
		if q.Project {
			names = slices.Concat(names, skillFolders, []string{commandFolder}, settingsNames)
		}
	}
	p, err := q.readProject(ctx, cmp.Or[Reader](q.Lookout, q.Files), names, others, int64(q.MaxBytes))
	if err != nil {
		return Found{}, err
	}
	var found Found
	found.addDocuments(p)
	if q.Skills {
		err = cmp.Or(found.addSkills(ctx, p), found.addSettings(ctx, p))
	}
	return found, err
}
