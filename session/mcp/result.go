package mcp

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"agent-sidecar/internal/patch"
)

// A Result is what a tool returned.
type Result struct {
	texts  []string
	Images [][]byte
	Failed bool
}

func resultOf(answer *sdk.CallToolResult) Result {
	result := Result{Failed: answer.IsError}
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			result.addText(c.Text)
		case *sdk.ImageContent:
			result.Images = append(result.Images, c.Data)
		case *sdk.ResourceLink:
			result.addText(fmt.Sprintf("[link to %s: %s]", c.Name, c.URI))
		case *sdk.EmbeddedResource:
			result.addResource(c.Resource)
		default:
			result.addText("[content that cannot be shown, such as audio]")
		}
	}
	if data := answer.StructuredContent; data != nil && !repeats(answer.Content, data) {
		result.addText(string(encode(data)))
	}
	return result
}

// repeats reports whether content already says all of data, as MCP advises for older clients.
// Servers wrap a value that is not an object in one with a single member, and give a list item by item.
func repeats(content []sdk.Content, data any) bool {
	if wrapper, ok := data.(map[string]any); ok && len(wrapper) == 1 {
		for _, name := range []string{"result", "content"} {
			if value := wrapper[name]; value != nil && repeats(content, value) {
				return true
			}
		}
	}
	list, _ := data.([]any)
	return slices.ContainsFunc(content, func(c sdk.Content) bool { return says(c, data) }) ||
		len(list) > 0 && slices.EqualFunc(content, list, says)
}

// says reports whether value is the text of content, what that text holds as JSON, or the content itself.
func says(content sdk.Content, value any) bool {
	var encoded []byte
	if text, ok := content.(*sdk.TextContent); !ok {
		encoded, _ = content.MarshalJSON() // it came from JSON
	} else if encoded = []byte(text.Text); value == any(text.Text) {
		return true
	}
	var parsed any
	return json.Unmarshal(encoded, &parsed) == nil && reflect.DeepEqual(value, parsed)
}

func (r *Result) addResource(contents *sdk.ResourceContents) {
	if contents == nil {
		return
	}
	switch text, _ := patch.Decode(contents.Blob); {
	case len(contents.Blob) == 0:
		r.addText(fmt.Sprintf("[%s]\n%s", contents.URI, contents.Text))
	case utf8.Valid(text) && !patch.Binary(text): // servers send any file as a blob
		r.addText(fmt.Sprintf("[%s]\n%s", contents.URI, text))
	case strings.HasPrefix(contents.MIMEType, "image/"):
		r.Images = append(r.Images, contents.Blob)
	default:
		r.addText(fmt.Sprintf("[%s]\n(not text)", contents.URI))
	}
}

func (r *Result) addText(text string) { r.texts = append(r.texts, text) }

// Text returns all of the result but its images.
func (r Result) Text() string { return strings.Join(r.texts, "\n") }
