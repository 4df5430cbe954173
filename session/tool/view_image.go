package tool

import (
	"context"
	_ "embed"
	"fmt"

	"agent-sidecar/internal/machine"
	"agent-sidecar/session/model"
	"agent-sidecar/session/picture"
)

//go:embed view_image.md
var viewImageDescription string

type viewImageParams struct {
	Path          string `json:"path"                    jsonschema:"The image, from that machine's cwd."`
	EnvironmentID string `json:"environment_id,omitzero"`
}

func viewImage() *Tool {
	return define("view_image", viewImageDescription, func(ctx context.Context, call *Call, p viewImageParams) (Plan, error) {
		place, err := call.Step.Place(ctx, p.EnvironmentID)
		if err != nil {
			return Plan{}, err
		}
		path := place.Resolve(p.Path)
		call.showUse(place.ID, "View "+path.RelativeTo(place.Cwd))
		return planRead(ctx, place, path, picture.MaxSize, func(file machine.File) (Result, error) {
			image, note, err := picture.Fit(file.Data)
			if err != nil {
				return Result{}, fmt.Errorf("%s: %w", path, err)
			}
			return Result{Text: string(path) + note, Images: []model.Image{image}}, nil
		})
	})
}
