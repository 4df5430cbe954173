package tool

import (
	"context"
	"errors"
	"fmt"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// planRead shows a regular file of at most limit bytes. One in a credential store has to pass the gate first.
func planRead(ctx context.Context, place *envs.Place, path machine.Path, limit int64, show func(machine.File) (Result, error)) (Plan, error) {
	file, err := place.Read(ctx, path, limit, place.Profile)
	if err == nil {
		return answered(show(file))
	} else if !errors.Is(err, sandbox.ErrDenied) {
		return Plan{}, withNearestName(ctx, place, path, err)
	}
	// What is hidden for any other reason stays hidden from this look too.
	found, err := place.Read(ctx, path, 0, place.Profile.WithCredentials())
	if err != nil {
		return Plan{}, err
	}
	return Plan{Action: ReadCredential{Place: place, Path: found.Resolved}, Run: func(ctx context.Context, grant Grant) (Result, error) {
		file, err := place.Read(ctx, path, limit, grant.Profile)
		if err != nil {
			return Result{}, err
		} else if file.Resolved != found.Resolved {
			return Result{}, fmt.Errorf("%s no longer leads to %s, so it was not read", path, found.Resolved)
		}
		return show(file)
	}}, nil
}
