package envs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
	"agent-sidecar/internal/thread"
)

// A Place is a selected environment that is ready for work, under one turn's rules.
type Place struct {
	ID string
	// Fingerprint changes when ID is pointed at another machine.
	Fingerprint string
	Info        machine.Info
	Cwd         machine.Path
	// Config is the selection's, with the thread's values filled in.
	Config thread.EnvironmentConfig
	// Profile is what Config means on this machine.
	Profile sandbox.Profile
	Files   Reader
}

// A Reader is the part of a file system that changes nothing.
type Reader interface {
	Read(ctx context.Context, paths []machine.Path, limit int64, profile sandbox.Profile) ([]machine.File, error)
	Walk(ctx context.Context, dir machine.Path, limits machine.WalkLimits, profile sandbox.Profile) ([]machine.Entry, bool, error)
}

// Roots returns the folders of the workspace, the cwd first.
func (p *Place) Roots() []machine.Path {
	roots := []machine.Path{p.Cwd}
	for _, root := range p.Config.WorkspaceRoots {
		if !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return roots
}

// Resolve returns the path that name means here, as a model or a user would write it.
func (p *Place) Resolve(name string) machine.Path {
	if rest, ok := strings.CutPrefix(name+"/", "~/"); ok && p.Info.Home != "" {
		return p.Info.Home.Resolve("./" + rest)
	}
	return p.Cwd.Resolve(name)
}

// ReadFile returns the contents of a regular file of at most limit bytes.
func (p *Place) ReadFile(ctx context.Context, path machine.Path, limit int64) ([]byte, error) {
	file, err := p.Read(ctx, path, limit, p.Profile)
	return file.Data, err
}

// Read returns a regular file of at most limit bytes, as profile shows it. It only looks if limit is zero.
func (p *Place) Read(ctx context.Context, path machine.Path, limit int64, profile sandbox.Profile) (machine.File, error) {
	files, err := p.Files.Read(ctx, []machine.Path{path}, limit, profile)
	if err != nil {
		return machine.File{}, err
	}
	switch file := files[0]; {
	case file.Err != nil:
		return machine.File{}, file.Err
	case file.Kind == machine.Missing:
		return machine.File{}, fmt.Errorf("%s does not exist on %s", path, p.ID)
	case file.Kind == machine.Directory:
		return machine.File{}, fmt.Errorf("%s on %s is a folder; a command such as ls lists it", path, p.ID)
	case file.Kind != machine.Regular:
		return machine.File{}, fmt.Errorf("%s on %s is not a regular file", path, p.ID)
	case limit > 0 && file.Size > limit:
		return machine.File{}, fmt.Errorf("%s on %s has %d bytes, over the limit of %d", path, p.ID, file.Size, limit)
	default:
		return file, nil
	}
}
