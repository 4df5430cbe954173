// Package replica is this machine as one side of a mirror: it surveys a folder, sends its
// files, and receives those of the other side. What to send is for session/mirror to decide.
//
// Below a mirror's root it follows no link, so no command can lead it elsewhere.
package replica

import (
	"context"
	"sync"

	"agent-sidecar/envs/local/tree"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/secret"
)

// These are in a mirror's root. The index passes over names that start so.
const (
	// markerName is the file that holds a marker.
	markerName = ".agent-sidecar-mirror"
	// stagingPrefix starts the name of a staging.
	stagingPrefix = ".agent-sidecar-incoming-"
)

// A Set is the envs.MirrorSource of this machine. It is safe for concurrent use.
type Set struct {
	index  *tree.Index
	pushes pushes

	mu      sync.Mutex
	folders map[machine.Path]*catalog // guarded by mu
}

// NewSet returns a Set that learns of changes from index.
func NewSet(index *tree.Index) *Set {
	return &Set{index: index, folders: map[machine.Path]*catalog{}}
}

func (s *Set) catalog(root machine.Path) *catalog {
	root = sandbox.FollowLinks(root)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folders[root] == nil {
		s.folders[root] = newCatalog(root, s.index.Follow(root))
	}
	return s.folders[root]
}

// Excluded implements envs.MirrorSource.
func (s *Set) Excluded(ctx context.Context, root machine.Path, hidden machine.Hidden, names []machine.Name) ([]bool, error) {
	excluded, err := s.index.Ignored(ctx, root, names)
	stays := private(sandbox.FollowLinks(root), hidden)
	for i, name := range names {
		excluded[i] = excluded[i] || stays(name)
	}
	return excluded, err
}

// private returns whether a name never leaves this machine or comes to it, whatever git says.
func private(root machine.Path, hidden machine.Hidden) func(machine.Name) bool {
	profile := sync.OnceValue(sandbox.Profile{DenyRead: hidden.DenyRead, HideCredentials: hidden.Home != "", Home: hidden.Home}.Resolve)
	return func(name machine.Name) bool {
		return !name.Valid() || tree.NeverFollowed(name) || sandbox.InsideGit(string(name)) ||
			secret.HoldsSecrets(string(name)) || profile().CheckRead(name.In(root)) != nil
	}
}
