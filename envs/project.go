package envs

import (
	"path"
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// A Project is a local folder, and the machines that a new thread in it selects.
type Project struct {
	Path machine.Path
	// Selections have the primary first. One with no folder works in its machine's workdir.
	Selections []thread.Selection
}

// Projects are those of projects.toml.
type Projects []Project

// Index returns the deepest project that holds a local folder, under any name, or -1.
func (ps Projects) Index(dir machine.Path) int {
	found, depth := -1, -1
	for i, p := range ps {
		if path := sandbox.FollowLinks(p.Path); len(path) > depth && path.Contains(sandbox.FollowLinks(dir)) {
			found, depth = i, len(path)
		}
	}
	return found
}

// SelectionsAt returns those of the project that holds a local folder.
func (ps Projects) SelectionsAt(dir machine.Path) (_ []thread.Selection, found bool) {
	i := ps.Index(dir)
	if i < 0 {
		return nil, false
	}
	selections := slices.Clone(ps[i].Selections)
	below := sandbox.FollowLinks(dir).RelativeTo(sandbox.FollowLinks(ps[i].Path))
	for i, selection := range selections {
		if selection.Mirror { // of the thread's folder, which may lie below the project's
			selections[i] = selection.In(path.Join(selection.Folder(), below))
		}
	}
	return selections, true
}

// Defaults returns what a new thread in a local folder selects among m's machines.
func (ps Projects) Defaults(m *Manager, dir machine.Path) []thread.Selection {
	selections, inProject := ps.SelectionsAt(dir)
	if !inProject {
		for _, configured := range m.Defaults() {
			selections = append(selections, thread.Selection{EnvironmentID: configured.EnvironmentID})
		}
	}
	return selections
}

// Selection returns how a new thread in a local folder would work on one of m's machines.
func (ps Projects) Selection(m *Manager, dir machine.Path, id string) thread.Selection {
	configured := m.Configured(id)
	selections, _ := ps.SelectionsAt(dir)
	for _, listed := range selections {
		if listed.EnvironmentID == id && listed.Folder() != "" {
			listed.Config = configured.Config
			return listed
		}
	}
	return configured
}
