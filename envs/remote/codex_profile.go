package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"agent-sidecar/envs/execproto"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// lookLifetime is how long a look at a home folder serves, so that a burst of calls shares one.
const lookLifetime = 10 * time.Second

// A homeLook is what was last seen at a profile's unknown paths.
type homeLook struct {
	mu    sync.Mutex // guards the rest
	paths []machine.Path
	files []machine.File
	taken time.Time
}

// enforceable returns profile in a form that this executor enforces in full.
func (r *Machine) enforceable(ctx context.Context, profile sandbox.Profile) (sandbox.Profile, error) {
	if ours, err := r.supports(ctx, execproto.CanGuardHome); err != nil || ours {
		return profile, err
	}
	paths, look := profile.Unknowns(), &r.homeLook
	if len(paths) == 0 {
		return profile, nil
	}
	look.mu.Lock()
	files, fresh := look.files, slices.Equal(look.paths, paths) && time.Since(look.taken) < lookLifetime
	look.mu.Unlock()
	if !fresh {
		var err error
		if files, err = r.files.Read(ctx, paths, 0, sandbox.Unconfined()); err != nil {
			return sandbox.Profile{}, err
		}
		look.mu.Lock()
		look.paths, look.files, look.taken = paths, files, time.Now()
		look.mu.Unlock()
	}
	return profile.Plain(files), nil
}
