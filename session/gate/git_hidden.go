package gate

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"strings"

	"agent-sidecar/envs"
	"agent-sidecar/internal/gitindex"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
)

// A trackedCheck is one look at a repository's index, under one set of deny_read entries.
type trackedCheck struct {
	top      machineFolder
	denyRead string
}

// hiddenTracked returns a path that git tracks and the place's sandbox hides, if there is one.
// Git in that sandbox would take it for deleted, and commit or stash that.
func (o *Orchestrator) hiddenTracked(ctx context.Context, t *Turn, place *envs.Place, r *repository) (machine.Path, error) {
	if len(place.Profile.DenyRead) == 0 && place.ID != thread.LocalID {
		return "", nil // not worth fetching an index for
	}
	key := trackedCheck{machineFolder{t.Machine(place.ID), r.top}, strings.Join(place.Profile.DenyRead, "\x00")}
	o.mu.Lock()
	hidden, known := o.hiddenInGit[key]
	o.mu.Unlock()
	if known {
		return hidden, nil
	}

	index := r.gitDirs[len(r.gitDirs)-1].Resolve("index")
	files, err := finderAt(t, place).files.Read(ctx, []machine.Path{index}, machine.MaxFileSize, place.Profile)
	if err != nil {
		return "", err
	}
	hidden = r.firstHidden(place, files[0].Data)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hiddenInGit[key] = hidden
	return hidden, nil
}

func (r *repository) firstHidden(place *envs.Place, index []byte) machine.Path {
	profile := place.Profile
	if place.ID == thread.LocalID {
		profile = profile.Resolve() // a repository of dotfiles may hold our own settings
	}
	var checked machine.Path
	for _, idSize := range []int{sha1.Size, sha256.Size} { // the index does not say which, and the wrong one gives no real names
		for _, name := range gitindex.AppendNames(nil, index, idSize) {
			path := r.top.Resolve("./" + name)
			if len(profile.DenyRead) == 0 {
				path = path.Dir() // far fewer, and only a hidden folder passes for empty
			}
			if path == checked {
				continue
			}
			checked = path
			for _, spelling := range r.spellings(place, path) {
				if profile.CheckRead(spelling) != nil {
					return path
				}
			}
		}
	}
	return ""
}
