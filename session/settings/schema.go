package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"agent-sidecar/internal/thread"
)

const (
	// maxSchemaDepth bounds the library's time and memory, as it reads each level's text anew.
	maxSchemaDepth = 64

	draft7    = "https://json-schema.org/draft-07/schema#"
	draft2020 = "https://json-schema.org/draft/2020-12/schema"
)

func parseSchema(raw jsontext.Value) (*jsonschema.Schema, error) {
	if raw.Kind() != '{' || len(raw) > thread.MaxSchemaSize {
		return nil, errors.New("it must be a JSON Schema object of at most 1 MiB")
	}
	tokens := jsontext.NewDecoder(bytes.NewReader(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) // as the library does
	for _, err := tokens.ReadToken(); err == nil; _, err = tokens.ReadToken() {
		if tokens.StackDepth() > maxSchemaDepth {
			return nil, fmt.Errorf("it is nested deeper than the limit of %d", maxSchemaDepth)
		}
	}
	schema := new(jsonschema.Schema)
	return schema, schema.UnmarshalJSON(raw)
}

// compileSchema returns a validator. It refuses now what the library would only
// trip over once the model has answered, and it fetches nothing.
func compileSchema(raw jsontext.Value) (*jsonschema.Resolved, error) {
	schema, err := parseSchema(raw)
	if err != nil && schema != nil { // the library does not say where
		err = cmp.Or(walkSchema(raw, true), err)
	}
	if err != nil {
		return nil, err
	}
	switch named := schema.Schema; {
	case strings.Contains(named, "/draft-07/"):
		schema.Schema = draft7
	case named == "" || strings.Contains(named, "/2020-12/"):
		schema.Schema = draft2020
	default:
		return nil, fmt.Errorf("its $schema is %q, but only drafts 7 and 2020-12 are supported", named)
	}
	if err := walkSchema(raw, false); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
}

func walkSchema(raw jsontext.Value, malformed bool) error {
	walk := schemaWalk{malformed: malformed, open: map[string]bool{}, todo: []string{"#"}}
	err := json.Unmarshal(raw, &walk.root)
	for ; err == nil && len(walk.todo) > 0; walk.todo = walk.todo[1:] {
		err = walk.visit(walk.todo[0])
	}
	return err
}

func checkKind(pointer, keyword string, value any) error {
	alone, _ := json.Marshal(map[string]any{keyword: value})
	if _, err := parseSchema(alone); err != nil {
		shown, _ := json.Marshal(value)
		return fmt.Errorf("%s is %.100s, which is the wrong kind of value for %s", pointer, shown, keyword)
	}
	return nil
}

// A schemaWalk looks for a type that nothing can have, and for a loop of
// references, on which the validator would overflow the stack and end the process.
type schemaWalk struct {
	malformed bool // the library has refused it, so each keyword is tried alone
	root      any
	open      map[string]bool // by JSON pointer: true while it is being visited, then false
	todo      []string        // the schemas of members and items, which break a loop
}

func (w *schemaWalk) visit(pointer string) error {
	if open, seen := w.open[pointer]; open {
		return fmt.Errorf("%s refers to itself without end", pointer)
	} else if seen {
		return nil
	}
	w.open[pointer] = true
	defer func() { w.open[pointer] = false }()

	schema, err := w.at(pointer)
	if err != nil {
		return err
	}
	var same []string // the schemas that apply to the same value
	for _, keyword := range slices.Sorted(maps.Keys(schema)) {
		value, below := schema[keyword], pointer+"/"+keyword
		switch keyword {
		case "type":
			if err := checkTypes(below, value); err != nil {
				return err
			}
		case "$ref", "$dynamicRef":
			target, err := url.PathUnescape(fmt.Sprint(value))
			if err != nil || target != "#" && !strings.HasPrefix(target, "#/") {
				return fmt.Errorf(`%s is %q, but must point into this schema, as in "#/$defs/name"`, below, value)
			}
			same = append(same, target)
		case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
			same = append(same, members(below, value)...)
		case "not", "if", "then", "else":
			same = append(same, below)
		case "properties", "patternProperties", "prefixItems":
			w.todo = append(w.todo, members(below, value)...)
		case "items", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties", "propertyNames":
			if _, isList := value.([]any); isList {
				w.todo = append(w.todo, members(below, value)...)
			}
			w.todo = append(w.todo, below)
		case "$defs", "definitions": // reached through a $ref
		default:
			if w.malformed {
				if err := checkKind(below, keyword, value); err != nil {
					return err
				}
			}
		}
	}
	for _, next := range same {
		if err := w.visit(next); err != nil {
			return err
		}
	}
	return nil
}

// at returns the keywords at a pointer, if there are any.
func (w *schemaWalk) at(pointer string) (map[string]any, error) {
	value := w.root
	for token := range jsontext.Pointer(pointer[1:]).Tokens() {
		list, _ := value.([]any)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			value = list[i]
		} else {
			table, _ := value.(map[string]any)
			value = table[token]
		}
		// It would change what the pointers below it mean.
		table, _ := value.(map[string]any)
		if id, _ := table["$id"].(string); id != "" && id[0] != '#' {
			return nil, fmt.Errorf("%s has the $id %q, but only the whole schema may have one", pointer, id)
		}
	}
	keywords, _ := value.(map[string]any)
	return keywords, nil
}

// members returns the pointers to what a list or table holds.
func members(pointer string, value any) (pointers []string) {
	list, _ := value.([]any)
	for i := range list {
		pointers = append(pointers, pointer+"/"+strconv.Itoa(i))
	}
	table, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		pointers = append(pointers, string(jsontext.Pointer(pointer).AppendToken(name)))
	}
	return pointers
}

func checkTypes(pointer string, value any) error {
	types, isList := value.([]any)
	if !isList {
		types = []any{value}
	}
	for _, name := range types {
		if err := oneOf(pointer, fmt.Sprint(name), "object", "array", "string", "number", "integer", "boolean", "null"); err != nil {
			return err
		}
	}
	return nil
}
