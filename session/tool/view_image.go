package tool

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"

	"agent-sidecar/internal/machine"
	"agent-sidecar/session/model"
)

//go:embed view_image.md
var viewImageDescription string

// MaxImage is the size of the largest image that every provider takes: 5 MiB in base64.
const MaxImage = 5 << 20 / 4 * 3

type viewImageParams struct {
	Path          string `json:"path"                    jsonschema:"The image, from that machine's cwd."`
	EnvironmentID string `json:"environment_id,omitzero" jsonschema:"The machine that it is on. Default: the primary."`
}

func viewImage() *Tool {
	return define("view_image", viewImageDescription, func(ctx context.Context, call *Call, p viewImageParams) (Plan, error) {
		place, err := call.Step.Place(ctx, p.EnvironmentID)
		if err != nil {
			return Plan{}, err
		}
		path := place.Resolve(p.Path)
		call.showUse(place.ID, "View "+path.RelativeTo(place.Cwd))
		return planRead(ctx, place, path, MaxImage, func(file machine.File) (Result, error) {
			image, err := Image(file.Data)
			if err != nil {
				return Result{}, fmt.Errorf("%s: %w", path, err)
			}
			return Result{Text: string(path), Images: []model.Image{image}}, nil
		})
	})
}

// Image checks data before it enters a history, where a bad one would fail every later request.
func Image(data []byte) (model.Image, error) {
	if err := CheckImageSize(int64(len(data))); err != nil {
		return model.Image{}, err
	}
	switch kind := http.DetectContentType(data); kind {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return model.Image{MIMEType: kind, Data: data}, nil
	default:
		return model.Image{}, fmt.Errorf("this is %s, not a PNG, JPEG, GIF or WebP image", kind)
	}
}

// CheckImageSize refuses an image of over MaxImage bytes.
func CheckImageSize(size int64) error {
	if size > MaxImage {
		return fmt.Errorf("the image has %d bytes, over the limit of %d", size, MaxImage)
	}
	return nil
}
