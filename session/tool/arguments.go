package tool

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/session/model"
)

// MendArguments repairs the slips that have one meaning: a fence or quotes round the
// object, and quotes round a value that the tool's schema does not allow to be a string.
// Anything else comes back as it was.
func (t *Tool) MendArguments(arguments string) string {
	value := model.ObjectIn(arguments)
	if value == nil {
		return arguments
	}
	var parameters shape
	_ = json.Unmarshal(t.Parameters, &parameters) // what cannot be read of a schema is not mended
	value, _ = parameters.mend(value)
	return string(value)
}

// A shape is what a JSON Schema says about types.
type shape struct {
	Type       any               `json:"type"` // a name, or a list of them
	AnyOf      []*shape          `json:"anyOf"`
	Properties map[string]*shape `json:"properties"`
	Items      *shape            `json:"items"`
}

func (s *shape) allows(name string) bool {
	if s == nil {
		return true
	}
	switch types := s.Type.(type) {
	case string:
		return types == name
	case []any:
		return slices.Contains(types, any(name))
	}
	return len(s.AnyOf) == 0 || slices.ContainsFunc(s.AnyOf, func(choice *shape) bool { return choice.allows(name) })
}

func (s *shape) mend(value jsontext.Value) (_ jsontext.Value, changed bool) {
	if s == nil {
		return value, false
	}
	if value.Kind() == '"' && !s.allows("string") {
		value, changed = s.unquote(value)
	}
	var members map[string]jsontext.Value
	var items []jsontext.Value
	var parts any
	mendedPart := false
	mendPart := func(s *shape, part jsontext.Value) jsontext.Value {
		part, changed := s.mend(part)
		mendedPart = mendedPart || changed
		return part
	}
	switch {
	case value.Kind() == '{' && json.Unmarshal(value, &members) == nil:
		for name, member := range members {
			members[name] = mendPart(s.Properties[name], member)
		}
		parts = members
	case value.Kind() == '[' && json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			items[i] = mendPart(s.Items, item)
		}
		parts = items
	}
	if mendedPart {
		value, _ = json.Marshal(parts, json.Deterministic(true)) // each part is valid JSON
	}
	return value, changed || mendedPart
}

func (s *shape) unquote(quoted jsontext.Value) (_ jsontext.Value, ok bool) {
	var text string
	_ = json.Unmarshal(quoted, &text) // it then stays empty, which is not valid
	if text = strings.TrimSpace(text); text == "True" || text == "False" {
		text = strings.ToLower(text)
	}
	value := jsontext.Value(text)
	if name := typeName(value.Kind()); value.IsValid() && (s.allows(name) || name == "number" && s.allows("integer")) {
		return value, true
	}
	return quoted, false
}

func typeName(kind jsontext.Kind) string {
	return map[jsontext.Kind]string{'n': "null", 't': "boolean", 'f': "boolean", '"': "string", '0': "number", '[': "array", '{': "object"}[kind]
}

// harmless reports whether a call means the same without an argument that its tool does not have.
// The names are those that models know from other agents' tools. A wait always ends, so a timeout is one.
func harmless(name string, value jsontext.Value) bool {
	return value.Kind() == 'n' || slices.Contains([]string{
		"comment", "description", "explanation", "intent", "justification", "purpose", "reason", "reasoning", "summary", "thought", "title",
		"timeout", "timeout_ms",
	}, name)
}

// decode refuses any other unknown name: a misspelt environment_id would pick the wrong machine.
func decode(arguments string, schema *jsonschema.Schema, params any) error {
	given, err := decodeObject(arguments)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if schema.Properties[name] == nil && !harmless(name, given[name]) {
			return fmt.Errorf("there is no parameter %q; the parameters are %s", name, strings.Join(schema.PropertyOrder, ", "))
		}
	}
	for _, name := range schema.Required {
		if value, ok := given[name]; !ok || value.Kind() == 'n' {
			return fmt.Errorf("%q is required", name)
		}
	}
	return PlainError(json.Unmarshal([]byte(arguments), params))
}

func decodeObject(arguments string) (map[string]jsontext.Value, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal([]byte(arguments), &members); err != nil {
		return nil, fmt.Errorf("they must be one complete JSON object: %w", PlainError(err))
	}
	return members, nil
}

// PlainError rewords an error from decoding or validating JSON for a model, which knows nothing of Go.
func PlainError(err error) error {
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w after byte %d", syntax.Err, syntax.ByteOffset)
	}
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok || mismatch.GoType == nil {
		return errors.New(strings.ReplaceAll(err.Error(), fmt.Sprint(reflect.Value{}), "null"))
	}
	subject := "the value"
	if mismatch.JSONPointer != "" {
		subject = fmt.Sprintf("%q", mismatch.JSONPointer[1:])
	}
	wanted := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Float64: "a number",
		reflect.Slice: "an array", reflect.Map: "an object", reflect.Struct: "an object",
	}[mismatch.GoType.Kind()]
	if wanted == "" || mismatch.JSONKind == '0' && mismatch.GoType.Kind() == reflect.Float64 {
		return fmt.Errorf("%s is out of range", subject)
	}
	return fmt.Errorf("%s must be %s, not this %s", subject, wanted, typeName(mismatch.JSONKind))
}
