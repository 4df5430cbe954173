package tool

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// Dynamic makes a tool that the editor declared, and that ask passes to it.
func Dynamic(declared thread.DynamicTool, schema *jsonschema.Resolved, ask func(context.Context, *Call) (thread.DynamicResult, error)) *Tool {
	return &Tool{
		Tool:  model.Tool{Name: declared.Name, Description: declared.Description, Parameters: declared.InputSchema},
		Alone: func(*Call) bool { return !declared.ReadOnly },
		Prepare: func(_ context.Context, call *Call) (Plan, error) {
			call.showUse("", declared.Name)
			if err := checkArguments(call.Arguments, schema); err != nil {
				return Plan{}, fmt.Errorf("invalid arguments for %s: %w", declared.Name, err)
			}
			return Plan{Action: CallEditor{Tool: declared.Name, ReadOnly: declared.ReadOnly}, Run: func(ctx context.Context, _ Grant) (Result, error) {
				result, err := ask(ctx, call)
				if err != nil {
					return Result{}, fmt.Errorf("the editor could not run %s: %w", declared.Name, err)
				}
				text := termtext.Shorten(result.Text, MaxOutput)
				if result.Failed {
					return Result{}, errors.New(text)
				}
				return Result{Text: text}, nil
			}}, nil
		},
	}
}

// checkArguments holds a call to its tool's schema, which no provider is trusted to do.
func checkArguments(arguments string, schema *jsonschema.Resolved) error {
	if _, err := decodeObject(arguments); err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal([]byte(arguments), &value); err != nil {
		return err
	}
	return PlainError(schema.Validate(value))
}
