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
	files, err := p.Files.Read(ctx, []machine.Path{path}, limit, p.Profile)
	if err != nil {
		return nil, err
	}
	switch file := files[0]; {
	case file.Err != nil:
		return nil, file.Err
	case file.Kind == machine.Missing:
		return nil, fmt.Errorf("%s does not exist on %s", path, p.ID)
	case file.Kind != machine.Regular:
		return nil, fmt.Errorf("%s on %s is not a regular file", path, p.ID)
	case file.Size > limit:
		return nil, fmt.Errorf("%s on %s has %d bytes, over the limit of %d", path, p.ID, file.Size, limit)
	default:
		return file.Data, nil
	}
}
