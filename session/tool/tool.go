// Package tool holds what the model can call: one tool to a file, with its
// description in Markdown beside it. A call goes one way: its tool reads
// through a Place and returns a Plan, the gate judges the Plan's Action, and the
// Plan runs with the Grant, which is the only means to change anything.
package tool

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/session/model"
)

// A Tool is something that the model can call.
type Tool struct {
	model.Tool
	// Prepare works out what a call would do. Whatever error it returns becomes the call's result.
	Prepare func(context.Context, *Call) (Plan, error)
	// Alone, if set, picks the calls that wait for the earlier calls of their
	// reply and hold back the later ones. All others run side by side.
	Alone func(*Call) bool
	// EnvironmentID is the machine that it acts on, if its calls do not choose that.
	EnvironmentID string
	// Unwrap is set for a tool that only passes its calls on to others.
	Unwrap func(*Call) (*Tool, *Call, error)
}

// A Result is what the model is told.
type Result struct {
	Text   string
	Images []model.Image
	// Unsuccessful marks a command that ran, and exited with an error.
	Unsuccessful bool
}

// define makes a Tool whose parameters are the fields of P. Those without
// omitzero are required, and a jsonschema tag describes each.
func define[P any](name, description string, prepare func(context.Context, *Call, P) (Plan, error)) *Tool {
	schema, parameters := schemaOf[P]()
	return &Tool{
		Tool: model.Tool{Name: name, Description: strings.TrimSpace(description), Parameters: parameters},
		Prepare: func(ctx context.Context, call *Call) (Plan, error) {
			var params P
			if err := decode(call.Arguments, schema, &params); err != nil {
				return Plan{}, fmt.Errorf("invalid arguments for %s: %w", name, err)
			}
			return prepare(ctx, call, params)
		},
	}
}

// ValidName reports whether every provider accepts name for a tool.
func ValidName(name string) bool {
	return name != "" && len(name) <= maxName && !strings.ContainsFunc(name, invalidInName)
}

const maxName = 64

func invalidInName(r rune) bool {
	return r != '_' && r != '-' && (r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r))
}

// always is the Alone of a tool whose calls depend on their order.
func always(*Call) bool { return true }

func schemaOf[P any]() (*jsonschema.Schema, jsontext.Value) {
	schema, err := jsonschema.For[P](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[permissions](): {Type: "string", Enum: []any{useDefault, requireEscalated}},
		reflect.TypeFor[stepStatus]():  {Type: "string", Enum: []any{stepPending, stepInProgress, stepCompleted}},
	}})
	if err != nil {
		panic(err) // P is one of ours
	}
	for _, property := range schema.Properties {
		// Several servers reject a list of types, as in ["null", "array"].
		if len(property.Types) > 0 {
			property.Type, property.Types = property.Types[len(property.Types)-1], nil
		}
	}
	encoded, err := schema.MarshalJSON()
	if err != nil {
		panic(err)
	}
	return schema, encoded
}
