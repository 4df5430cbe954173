package mcp

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// resourceTools offer a server's resources as two more of its tools, so that the same rules decide on both.
func resourceTools() []Tool {
	return []Tool{{
		Name: "list_resources", Description: "List the documents and data that this server offers to be read.", ReadOnly: true,
		Parameters: jsontext.Value(`{"type":"object","properties":{"cursor":{"type":"string","description":"From the page before."}}}`),
		run:        listResources,
	}, {
		Name: "read_resource", Description: "Read one of this server's resources.", ReadOnly: true,
		Parameters: jsontext.Value(`{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"]}`),
		run:        readResource,
	}}
}

func listResources(ctx context.Context, session *sdk.ClientSession, arguments jsontext.Value) (Result, error) {
	var params struct {
		Cursor string `json:"cursor"`
	}
	if json.Unmarshal(arguments, &params) != nil {
		return Result{}, errors.New("cursor must be a string")
	}
	page, err := session.ListResources(ctx, &sdk.ListResourcesParams{Cursor: params.Cursor})
	if err != nil {
		return Result{}, err
	}
	var lines []string
	if page.NextCursor != "" {
		lines = append(lines, fmt.Sprintf("There are more, with the cursor %q.", page.NextCursor))
	}
	for _, r := range page.Resources {
		lines = append(lines, fmt.Sprintf("%s (%s) %s", r.URI, r.Name, r.Description))
	}
	if params.Cursor == "" {
		for template, err := range session.ResourceTemplates(ctx, nil) {
			if err != nil || len(lines) > maxTools { // many servers do not know the method
				break
			}
			lines = append(lines, fmt.Sprintf("%s (%s, a template to fill in) %s", template.URITemplate, template.Name, template.Description))
		}
	}
	if len(lines) == 0 {
		lines = []string{"It lists no resources."}
	}
	return Result{texts: lines}, nil
}

func readResource(ctx context.Context, session *sdk.ClientSession, arguments jsontext.Value) (Result, error) {
	var params struct {
		URI string `json:"uri"`
	}
	if json.Unmarshal(arguments, &params) != nil || params.URI == "" {
		return Result{}, errors.New("uri is required, as a string")
	}
	answer, err := session.ReadResource(ctx, &sdk.ReadResourceParams{URI: params.URI})
	if err != nil {
		return Result{}, err
	}
	var result Result
	for _, contents := range answer.Contents {
		result.addResource(contents)
	}
	return result, nil
}
