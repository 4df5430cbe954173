package mcp

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func decoded(t *testing.T, text string) (value any) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestSchemasAreMendedAtEveryDepth(t *testing.T) {
	for given, want := range map[string]string{
		`null`: `{"type":"object","properties":{}}`,
		`{"properties":{"a":{"anyOf":[{"type":["array","null"]}]}},"required":null}`:           `{"type":"object","properties":{"a":{"anyOf":[{"type":["array","null"],"items":{}}]}}}`,
		`{"properties":{"a":{"type":"array","items":[{"type":"array"}]}}}`:                     `{"type":"object","properties":{"a":{"type":"array","items":{},"prefixItems":[{"type":"array","items":{}}]}}}`,
		`{"properties":{"required":{"required":true,"exclusiveMinimum":true,"default":null}}}`: `{"type":"object","properties":{"required":{"default":null}}}`,
		`{"$ref":"#/$defs/A","$defs":{"A":{"properties":{"a":{"$ref":"#/$defs/A"}}}}}`:         `{"type":"object","properties":{"a":{"$ref":"#/$defs/A"}},"$defs":{"A":{"properties":{"a":{"$ref":"#/$defs/A"}}}}}`,
	} {
		parameters, conditions := mendSchema(decoded(t, given))
		assert.JSONEq(t, want, string(parameters), given)
		assert.Empty(t, conditions, given)
	}
}

func TestAChoiceAtTheTopKeepsItsPropertiesAndIsToldInWords(t *testing.T) {
	const choice = `{"oneOf":[{"properties":{"by":{"const":"id"},"id":{}},"required":["id"]},{"properties":{"by":{"const":"name"}}}]}`
	parameters, conditions := mendSchema(decoded(t, choice))
	assert.JSONEq(t, `{"type":"object","properties":{"id":{},"by":{"anyOf":[{"const":"id"},{"const":"name"}]}}}`, string(parameters))
	assert.Contains(t, conditions, choice)
}
