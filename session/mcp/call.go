package mcp

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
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

// Call calls a tool once. When ctx ends or time is up, the server is told to stop.
func (s *Server) Call(ctx context.Context, tool, arguments string) (Result, error) {
	s.mu.Lock()
	session, gone := s.session, s.status.Err
	s.mu.Unlock()
	if gone != nil {
		return Result{}, gone
	}
	limit := seconds(s.ToolTimeoutSec, defaultToolTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v (tool_timeout_sec); it may have had its effect", limit))
	defer cancel()

	// A request cannot be taken back half written, so the SDK waits on a server that has stopped reading.
	var answer *sdk.CallToolResult
	ended := make(chan error, 1)
	go func() {
		var err error
		answer, err = session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: stdjson.RawMessage(arguments)})
		ended <- err
	}()
	select {
	case err := <-ended:
		if s.URL == "" && errors.Is(err, io.EOF) {
			return Result{}, s.diedInCall(ctx)
		}
		if err != nil {
			return Result{}, cmp.Or(context.Cause(ctx), err)
		}
		return resultOf(answer), nil
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	}
}

// diedInCall waits for the exit code and stderr of a process whose stdout has ended.
func (s *Server) diedInCall(ctx context.Context) error {
	select {
	case <-s.gone:
		return fmt.Errorf("the server ended during the call, which may have had its effect: %w", s.Status().Err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func resultOf(answer *sdk.CallToolResult) Result {
	result := Result{Failed: answer.IsError}
	var parts []string
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			parts = append(parts, c.Text)
		case *sdk.ImageContent:
			result.Images = append(result.Images, c.Data)
		case *sdk.ResourceLink:
			parts = append(parts, fmt.Sprintf("[link to %s: %s]", c.Name, c.URI))
		case *sdk.EmbeddedResource:
			if r := c.Resource; r != nil {
				parts = append(parts, fmt.Sprintf("[%s]\n%s", r.URI, cmp.Or(r.Text, "(not text)")))
			}
		default:
			parts = append(parts, "[content that cannot be shown, such as audio]")
		}
	}
	if len(parts) == 0 && answer.StructuredContent != nil {
		structured, _ := json.Marshal(answer.StructuredContent, json.Deterministic(true)) // it came from JSON
		parts = append(parts, string(structured))
	}
	result.Text = strings.Join(parts, "\n")
	return result
}
