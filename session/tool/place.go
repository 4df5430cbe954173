package tool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// Resolve returns the path that name means here, as a model or a user would write it.
func (p *Place) Resolve(name string) machine.Path {
	if rest, ok := strings.CutPrefix(name+"/", "~/"); ok && p.Info.Home != "" {
		return p.Info.Home.Resolve("./" + rest)
	}
	return p.Cwd.Resolve(name)
}

// ReadFile returns the contents of a regular file of at most limit bytes.
func (p *Place) ReadFile(ctx context.Context, path machine.Path, limit int64) ([]byte, error) {
	file, err := p.read(ctx, path, limit, p.Profile)
	return file.Data, err
}

// read returns a regular file of at most limit bytes. If the file is in a
// credential store, the user is asked first.
func (c *Call) read(ctx context.Context, place *Place, path machine.Path, limit int64) (machine.File, error) {
	file, err := place.read(ctx, path, limit, place.Profile)
	if !errors.Is(err, sandbox.ErrDenied) {
		return file, err
	}
	// What is hidden for any other reason stays hidden from this look too.
	found, err := place.read(ctx, path, 0, place.Profile.WithCredentials())
	if err != nil {
		return machine.File{}, err
	}
	err = c.Gate(ctx, ReadCredential{Place: place, Path: found.Resolved}, func(grant Grant) (err error) {
		if file, err = place.read(ctx, path, limit, grant.Profile); err == nil && file.Resolved != found.Resolved {
			return fmt.Errorf("%s no longer leads to %s, so it was not read", path, found.Resolved)
		}
		return err
	})
	if err != nil {
		return machine.File{}, err
	}
	return file, nil
}

// read only looks if limit is zero.
func (p *Place) read(ctx context.Context, path machine.Path, limit int64, profile sandbox.Profile) (machine.File, error) {
	files, err := p.Files.Read(ctx, []machine.Path{path}, limit, profile)
	if err != nil {
		return machine.File{}, err
	}
	switch file := files[0]; {
	case file.Err != nil:
		return machine.File{}, file.Err
	case file.Kind == machine.Missing:
		return machine.File{}, fmt.Errorf("%s does not exist on %s", path, p.ID)
	case file.Kind != machine.Regular:
		return machine.File{}, fmt.Errorf("%s on %s is not a regular file", path, p.ID)
	case limit > 0 && file.Size > limit:
		return machine.File{}, fmt.Errorf("%s on %s has %d bytes, over the limit of %d", path, p.ID, file.Size, limit)
	default:
		return file, nil
	}
}
