package session

import (
	"context"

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

// A mirrorLookout sends the local changes first, and reads again if they concern what it is asked for.
type mirrorLookout struct {
	envs.Lookout
	mirror *mirroredPlace
	sent   map[machine.Path]string // the local files' text at the last Read. One is under way at a time
}

// Unchanged cannot know of local changes without looking for them.
func (*mirrorLookout) Unchanged() bool { return false }

func (l *mirrorLookout) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) (files []machine.File, _ error) {
	sources, err := l.readSources(ctx, paths, limit)
	if err != nil {
		return nil, err
	}
	err = l.mirror.upToDate(ctx, func() (err error) {
		for path, text := range sources {
			if text != l.sent[path] {
				l.Forget()
			}
		}
		files, err = l.Lookout.Read(ctx, paths, limit, profile)
		return err
	})
	if err == nil {
		l.sent = sources
	}
	return files, err
}

// readSources returns the text of the local files that paths mirror.
func (l *mirrorLookout) readSources(ctx context.Context, paths []machine.Path, limit int64) (map[machine.Path]string, error) {
	ends, err := l.mirror.ends()
	if err != nil {
		return nil, err
	}
	var sources []machine.Path
	for _, path := range paths {
		if ends.There.Cwd.Contains(path) {
			sources = append(sources, ends.Here.Cwd.Resolve(path.RelativeTo(ends.There.Cwd)))
		}
	}
	files, err := ends.Disk.Read(ctx, sources, limit, ends.Here.Profile)
	texts := map[machine.Path]string{}
	for _, file := range files {
		texts[file.Path] = string(file.Data)
	}
	return texts, err
}
