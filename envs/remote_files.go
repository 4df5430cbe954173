package envs

import (
	"context"
	"errors"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

func (r *remote) Files() ExecutorFileSystem { return remoteFiles{} }

type remoteFiles struct{}

func (remoteFiles) Read(context.Context, []machine.Path, int64, *sandbox.Profile) ([]machine.File, error) {
	return nil, errors.ErrUnsupported
}

func (remoteFiles) Walk(context.Context, machine.Path, machine.WalkLimits, *sandbox.Profile) ([]machine.Entry, bool, error) {
	return nil, false, errors.ErrUnsupported
}

func (remoteFiles) Commit(context.Context, []machine.Change, *sandbox.Profile) error {
	return errors.ErrUnsupported
}

func (remoteFiles) Repairs() []string { return nil }
