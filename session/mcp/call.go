package mcp

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Tool is one of a Server's.
type Tool struct {
	Name        string
	Description string
	Parameters  jsontext.Value
	ReadOnly    bool // by the server's own account

	run func(context.Context, *sdk.ClientSession, jsontext.Value) (Result, error)
}

func toolOf(listed *sdk.Tool) Tool {
	name := listed.Name
	parameters, conditions := mendSchema(listed.InputSchema)
	return Tool{
		Name: name, Description: listed.Description + conditions, Parameters: parameters,
		ReadOnly: listed.Annotations != nil && listed.Annotations.ReadOnlyHint,
		run: func(ctx context.Context, session *sdk.ClientSession, arguments jsontext.Value) (Result, error) {
			answer, err := session.CallTool(ctx, &sdk.CallToolParams{Name: name, Arguments: stdjson.RawMessage(arguments)})
			if err != nil {
				return Result{}, err
			}
			return resultOf(answer), nil
		},
	}
}

// Call calls a tool once. When ctx ends or time is up, the server is told to stop.
func (s *Server) Call(ctx context.Context, tool Tool, arguments string) (Result, error) {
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
	var result Result
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = tool.run(ctx, session, jsontext.Value(arguments))
		ended <- err
	}()
	select {
	case err := <-ended:
		if s.URL == "" && errors.Is(err, io.EOF) {
			return Result{}, s.diedInCall(ctx)
		}
		if wanted, ok := errors.AsType[*signInError](err); ok {
			return Result{}, wanted
		}
		if err != nil {
			return Result{}, cmp.Or(context.Cause(ctx), err)
		}
		return result, nil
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
