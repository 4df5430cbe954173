package mcp

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Result is what a tool returned.
type Result struct {
	Text   string
	Images [][]byte
	Failed bool
}

func resultOf(answer *sdk.CallToolResult) Result {
	result := Result{Failed: answer.IsError}
	data := answer.StructuredContent
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			if result.addText(c.Text); data != nil && repeats(c.Text, data) {
				data = nil
			}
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
	if data != nil {
		result.addText(string(encode(data)))
	}
	return result
}

// repeats reports whether text already says all of data, as MCP advises for older clients.
// Some SDKs wrap a value that is not an object in one with a single member.
func repeats(text string, data any) bool {
	var parsed any
	isJSON := json.Unmarshal([]byte(text), &parsed) == nil
	same := func(value any) bool { return value == any(text) || isJSON && reflect.DeepEqual(value, parsed) }
	if wrapper, ok := data.(map[string]any); ok && len(wrapper) == 1 && wrapper["result"] != nil && same(wrapper["result"]) {
		return true
	}
	return same(data)
}

func (r *Result) addResource(contents *sdk.ResourceContents) {
	switch {
	case contents == nil:
	case len(contents.Blob) == 0:
		r.addText(fmt.Sprintf("[%s]\n%s", contents.URI, contents.Text))
	case strings.HasPrefix(contents.MIMEType, "image/"):
		r.Images = append(r.Images, contents.Blob)
	default:
		r.addText(fmt.Sprintf("[%s]\n(not text)", contents.URI))
	}
}

func (r *Result) addText(text string) {
	if r.Text != "" {
		r.Text += "\n"
	}
	r.Text += text
}
