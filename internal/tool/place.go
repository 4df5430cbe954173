package tool

import (
	"context"
	"fmt"
	"strings"

	"agent-sidecar/internal/machine"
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
	file, err := p.Read(ctx, path, limit)
	return file.Data, err
}

// Read is ReadFile, with all else that is known of the file.
func (p *Place) Read(ctx context.Context, path machine.Path, limit int64) (machine.File, error) {
	files, err := p.Files.Read(ctx, []machine.Path{path}, limit, p.Profile)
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
	case file.Size > limit:
		return machine.File{}, fmt.Errorf("%s on %s has %d bytes, over the limit of %d", path, p.ID, file.Size, limit)
	default:
		return file, nil
	}
}
