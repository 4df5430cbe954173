package local

import (
	"context"

	"agent-sidecar/envs/local/hostfs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// fileSystem is the file system of this machine. Its calls are too short to
// be worth interrupting, so a context only keeps them from starting.
type fileSystem struct{ *hostfs.FS }

func newFileSystem(index sandbox.Index) fileSystem {
	files := hostfs.New(hostfs.JournalDir())
	files.Index = index
	return fileSystem{files}
}

// Disk returns the file system with all its operations, for an executor to serve.
func (l *Machine) Disk() *hostfs.FS { return l.files.FS }

func (f fileSystem) Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return f.FS.Read(paths, min(limit, machine.MaxFileSize), profile), nil
}

func (f fileSystem) Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) ([]machine.Entry, bool, error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	listing, err := f.Access(profile, true).Walk(dir, limits)
	return listing.Entries, listing.Truncated, err
}

func (f fileSystem) Commit(ctx context.Context, changes []machine.Change, profile sandbox.Profile) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return f.FS.Commit(changes, profile)
}

func (f fileSystem) Rearrange(ctx context.Context, changes []machine.LayoutChange, profile sandbox.Profile) ([]error, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return f.FS.Rearrange(changes, profile), nil
}
