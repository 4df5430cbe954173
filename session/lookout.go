package session

import (
	"context"
	"sync/atomic"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// lookout returns the turn's Lookout on a place's machine. It reads the disk, and not the editor's buffers.
func (t *turnContext) lookout(place *envs.Place) envs.Lookout {
	if t.lookouts[place.ID] == nil {
		lookout := t.Environments.Environment(place.ID).Lookout()
		if mirror := mirrorOf(place); mirror != nil {
			lookout = &mirrorLookout{Lookout: lookout, mirror: mirror}
		}
		t.lookouts[place.ID] = lookout
	}
	return t.lookouts[place.ID]
}

// isUnchanged reports a ready machine on which this step would find what the last one did.
func (t *turnContext) isUnchanged(s *stepEnvironment) bool {
	usual, _ := t.Environments.KnownPlace(s.EnvironmentID)
	return s.place == usual && t.lookout(s.place).Unchanged() // a place with further folders has further secrets
}

// A mirrorLookout sends the local changes first, and reads again if there were any.
type mirrorLookout struct {
	envs.Lookout
	mirror     *mirroredPlace
	generation atomic.Int64
}

// Unchanged cannot know of local changes without looking for them.
func (*mirrorLookout) Unchanged() bool { return false }

func (l *mirrorLookout) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) (files []machine.File, err error) {
	err = l.mirror.upToDate(ctx, func(generation int64) (err error) {
		if l.generation.Swap(generation) != generation {
			l.Forget()
		}
		files, err = l.Lookout.Read(ctx, paths, limit, profile)
		return err
	})
	return files, err
}
