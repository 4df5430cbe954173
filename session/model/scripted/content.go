package scripted

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

// A contentPart is text or an image, in any of the formats.
type contentPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	ImageURL any    `json:"image_url"` // a string, or {url}
	Source   struct {
		MediaType string `json:"media_type"`
		Data      []byte `json:"data"`
	} `json:"source"`
}

// withContent adds to e content that is null, a string, or parts of the two given types.
func withContent(e model.Entry, content jsontext.Value, textType, imageType string) (model.Entry, error) {
	if len(content) == 0 {
		return e, nil
	}
	if content.Kind() != '[' {
		return e, json.Unmarshal(content, &e.Text)
	}
	var parts []contentPart
	if err := json.Unmarshal(content, &parts); err != nil {
		return e, err
	}
	for _, part := range parts {
		switch part.Type {
		case textType:
			e.Text += part.Text
		case imageType:
			image, err := part.image()
			if err != nil {
				return e, err
			}
			e.Images = append(e.Images, image)
		default:
			return e, fmt.Errorf("content of type %q is not allowed in a %s message", part.Type, e.Kind)
		}
	}
	return e, nil
}

func (p contentPart) image() (model.Image, error) {
	if p.ImageURL == nil {
		return model.Image{MIMEType: p.Source.MediaType, Data: p.Source.Data}, nil
	}
	if wrapped, ok := p.ImageURL.(object); ok {
		p.ImageURL = wrapped["url"]
	}
	mimeType, text, _ := strings.Cut(strings.TrimPrefix(fmt.Sprint(p.ImageURL), "data:"), ";base64,")
	data, err := base64.StdEncoding.DecodeString(text)
	return model.Image{MIMEType: mimeType, Data: data}, err
}

// A function is a tool's declaration, in any of the formats.
type function struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
	InputSchema jsontext.Value `json:"input_schema"`
}
