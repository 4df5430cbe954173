package tool

import (
	"context"
	"errors"
	"fmt"

	"agent-sidecar/internal/model"
	"agent-sidecar/internal/termtext"
	"agent-sidecar/internal/thread"
)

// Dynamic makes a tool that the editor declared, and that ask passes to it.
// It passes no gate, so its schema, which check applies, is all that limits a call.
func Dynamic(declared thread.DynamicTool, check func(thread.DynamicTool, string) error, ask func(context.Context, *Call) (thread.DynamicResult, error)) *Tool {
	return &Tool{
		Tool:  model.Tool{Name: declared.Name, Description: declared.Description, Parameters: declared.InputSchema},
		Alone: func(*Call) bool { return !declared.ReadOnly },
		Run: func(ctx context.Context, call *Call) (Result, error) {
			call.showUse("", declared.Name)
			_, err := decodeObject(call.Arguments)
			if err == nil {
				err = check(declared, call.Arguments)
			}
			if err != nil {
				return Result{}, fmt.Errorf("invalid arguments for %s: %w", declared.Name, err)
			}
			result, err := ask(ctx, call)
			if err != nil {
				return Result{}, fmt.Errorf("the editor could not run %s: %w", declared.Name, err)
			}
			text := termtext.Shorten(result.Text, MaxOutput)
			if result.Failed {
				return Result{}, errors.New(text)
			}
			return Result{Text: text}, nil
		},
	}
}
