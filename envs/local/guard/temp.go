package guard

import (
	"slices"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// This file is for the places beyond the workspace that commands write: temporary folders and the project's build caches.
// Git's controls are screened there too, since an editor runs git for any file that the user looks at.

// tempFolder leaves out the project's build caches, which may lie in one, below a read-only folder.
func (s *Sentry) tempFolder(path machine.Path) (dir machine.Path, found bool) {
	dir, found = s.profile.TempFolder(path)
	return dir, found && !s.inRoots(path) && !slices.ContainsFunc(*s.readOnly.Load(), func(r sandbox.Rule) bool {
		return r.Path.Contains(path) && dir.Contains(r.Path)
	})
}

func (s *Sentry) inTemp(path machine.Path) bool {
	_, found := s.tempFolder(path)
	return found
}

func (s *Sentry) inTempOrCaches(path machine.Path) bool {
	caches := *s.caches.Load()
	return caches != "" && caches.Contains(path) || s.inTemp(path)
}

// inOlderTemp reports a temporary folder that is neither this command's work nor below a folder that is.
func (s *Sentry) inOlderTemp(dir machine.Path) bool {
	top, found := s.tempFolder(dir)
	for ; found && dir != top; dir = dir.Dir() {
		if s.hasCreated(dir) {
			return false
		}
	}
	return found
}
