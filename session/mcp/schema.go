package mcp

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type schema = map[string]any

// These keywords hold further schemas: by name, or else alone or in a list.
var (
	holdNamedSchemas = []string{"properties", "patternProperties", "$defs", "definitions"}
	holdSchemas      = []string{"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)

// refusedAtTheTop are the keywords that providers take only inside a parameter.
var refusedAtTheTop = []string{"allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"}

// mendSchema rewrites a tool's schema in the form that providers agree on: an object with
// properties, in the current draft. It returns the conditions that this form cannot hold, for the description.
func mendSchema(given any) (parameters jsontext.Value, conditions string) {
	top, _ := given.(schema)
	if top == nil {
		top = schema{}
	}
	modernise(top)
	maps.Copy(top, referent(top, top))
	delete(top, "$ref")

	var branches []schema
	moved := schema{}
	for _, keyword := range refusedAtTheTop {
		if value, ok := top[keyword]; ok {
			moved[keyword], branches = value, append(branches, schemasIn(value)...)
			delete(top, keyword)
		}
	}
	top["type"], top["properties"] = "object", gatherProperties(top, branches)
	if len(moved) > 0 {
		conditions = "\n\nThe arguments must also fit this schema: " + string(encode(moved))
	}
	return encode(top), conditions
}

// gatherProperties returns those of top, with those that only a branch of a choice names.
// One that has several forms may have any of them.
func gatherProperties(top schema, branches []schema) schema {
	parts := []schema{top}
	for _, branch := range branches {
		parts = append(parts, branch, referent(top, branch))
	}
	properties, forms, seen := schema{}, map[string][]any{}, map[[2]string]bool{}
	for _, part := range parts {
		named, _ := part["properties"].(schema)
		for name, form := range named {
			if key := [2]string{name, string(encode(form))}; !seen[key] {
				seen[key], forms[name], properties[name] = true, append(forms[name], form), form
			}
			if len(forms[name]) > 1 {
				properties[name] = schema{"anyOf": forms[name]}
			}
		}
	}
	return properties
}

// referent returns the definition that s refers to, or nil.
func referent(top, s schema) schema {
	ref, _ := s["$ref"].(string)
	path, inside := strings.CutPrefix(ref, "#/")
	if !inside {
		return nil
	}
	for name := range strings.SplitSeq(path, "/") {
		top, _ = top[name].(schema)
	}
	return top
}

// modernise mends, at every depth, what older drafts and careless generators leave.
func modernise(s schema) {
	maps.DeleteFunc(s, func(keyword string, value any) bool {
		_, isFlag := value.(bool)
		return value == nil && keyword != "default" && keyword != "const" ||
			isFlag && slices.Contains([]string{"required", "exclusiveMinimum", "exclusiveMaximum"}, keyword)
	})
	if tuple, ok := s["items"].([]any); ok {
		s["prefixItems"], s["items"] = tuple, schema{}
	}
	types, _ := s["type"].([]any)
	if s["items"] == nil && (s["type"] == "array" || slices.Contains(types, "array")) {
		s["items"] = schema{}
	}
	for _, keyword := range holdSchemas {
		for _, inner := range schemasIn(s[keyword]) {
			modernise(inner)
		}
	}
	for _, keyword := range holdNamedSchemas {
		named, _ := s[keyword].(schema)
		for _, inner := range schemasIn(slices.Collect(maps.Values(named))) {
			modernise(inner)
		}
	}
}

// schemasIn takes one schema, or a list of them.
func schemasIn(value any) (found []schema) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, element := range list {
		if s, ok := element.(schema); ok {
			found = append(found, s)
		}
	}
	return found
}

// encode sorts an object's members, since a provider's cache needs the same bytes each time.
func encode(decoded any) jsontext.Value {
	encoded, _ := json.Marshal(decoded, json.Deterministic(true)) // it came from JSON
	return encoded
}
