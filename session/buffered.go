package session

import (
	"context"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// withBuffers lays unsaved text over this machine's disk.
func (s *Session) withBuffers(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem {
	return bufferedDisk{disk, s}
}

// A bufferedDisk asks the clients that are attached at each call, since they come and go during a turn.
type bufferedDisk struct {
	envs.ExecutorFileSystem
	session *Session
}

func (d bufferedDisk) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	return d.overlaid().Read(ctx, paths, limit, profile)
}

func (d bufferedDisk) Commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error {
	return d.overlaid().Commit(ctx, changes, profile)
}

// overlaid puts the latest client on top, in case two have unsaved text of one file.
func (d bufferedDisk) overlaid() envs.ExecutorFileSystem {
	files := d.ExecutorFileSystem
	for _, a := range d.session.top().clients() {
		if a.client.OverlayBuffers != nil {
			files = a.client.OverlayBuffers(files)
		}
	}
	return files
}
