// Package picture makes an image one that every provider takes.
package picture

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // registers its decoder
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	_ "golang.org/x/image/webp" // registers its decoder

	"agent-sidecar/session/model"
)

const (
	// MaxSize is the bytes of the largest image that is read.
	MaxSize = 20 << 20
	// maxPixels is above a phone's photo. A small file can claim far more than memory holds.
	maxPixels = 64_000_000

	// maxSent is 5 MiB in base64, and maxSide is what Anthropic allows once a request has many images.
	maxSent = 5 << 20 / 4 * 3
	maxSide = 2000
)

var types = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// scaling lets one image be decoded at a time, since each may take hundreds of megabytes.
var scaling sync.Mutex

// Is reports whether data begins as an image of a type that models read.
func Is(data []byte) bool { return slices.Contains(types, http.DetectContentType(data)) }

// CheckSize refuses an image of over MaxSize bytes.
func CheckSize(size int64) error {
	if size > MaxSize {
		return fmt.Errorf("the image has %d bytes, over the limit of %d MiB", size, MaxSize>>20)
	}
	return nil
}

// Fit returns an image as it is, or scaled down and turned upright if it needs that. The note, if any, tells a model of that.
func Fit(data []byte) (_ model.Image, note string, _ error) {
	kind := http.DetectContentType(data)
	if err := CheckSize(int64(len(data))); err != nil {
		return model.Image{}, "", err
	} else if !Is(data) {
		return model.Image{}, "", fmt.Errorf("this is %s, not a PNG, JPEG, GIF or WebP image", kind)
	}
	header, _, err := image.DecodeConfig(bytes.NewReader(data))
	stored := orientationOf(data)
	switch {
	case err != nil:
		return model.Image{}, "", fmt.Errorf("the image is damaged: %w", err)
	case header.Width*header.Height > maxPixels:
		return model.Image{}, "", fmt.Errorf("the image has %d×%d pixels, over the limit of %d million", header.Width, header.Height, maxPixels/1_000_000)
	case len(data) <= maxSent && max(header.Width, header.Height) <= maxSide && stored == upright:
		return model.Image{MIMEType: kind, Data: data}, "", nil
	}

	scaling.Lock()
	defer scaling.Unlock()
	original, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return model.Image{}, "", fmt.Errorf("the image cannot be scaled down: %w", err)
	}
	scaled := stored.turnUpright(scale(original))
	if from, to := stored.shownSize(original.Bounds().Size()), scaled.Bounds().Size(); from != to {
		note = fmt.Sprintf(" [scaled down from %d×%d to %d×%d pixels]", from.X, from.Y, to.X, to.Y)
	}
	fitted, err := encode(scaled, kind == "image/jpeg")
	return fitted, note, err
}

func scale(original image.Image) *image.RGBA {
	from := original.Bounds()
	longest := max(from.Dx(), from.Dy(), maxSide)
	scaled := image.NewRGBA(image.Rect(0, 0, max(from.Dx()*maxSide/longest, 1), max(from.Dy()*maxSide/longest, 1)))
	x, y := float64(scaled.Rect.Dx())/float64(from.Dx()), float64(scaled.Rect.Dy())/float64(from.Dy())
	// Scale would take hundreds of megabytes for its buffer, and Transform takes none.
	draw.BiLinear.Transform(scaled, f64.Aff3{x, 0, -x * float64(from.Min.X), 0, y, -y * float64(from.Min.Y)}, original, from, draw.Src, nil)
	return scaled
}

// encode prefers PNG, which keeps a screenshot's text sharp.
func encode(scaled *image.RGBA, photo bool) (model.Image, error) {
	var out bytes.Buffer
	if !photo {
		if err := png.Encode(&out, scaled); err != nil || out.Len() <= maxSent {
			return model.Image{MIMEType: "image/png", Data: out.Bytes()}, err
		}
		out.Reset()
	}
	// JPEG has no transparency, which would come out black.
	opaque := image.NewRGBA(scaled.Rect)
	draw.Draw(opaque, opaque.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Rect, scaled, image.Point{}, draw.Over)
	err := jpeg.Encode(&out, opaque, nil) // at this quality, even noise stays under maxSent
	return model.Image{MIMEType: "image/jpeg", Data: out.Bytes()}, err
}
