package settings

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASchemaThatNoAnswerCouldBeHeldToIsRefused(t *testing.T) {
	for schema, cause := range map[string]string{
		`{"$ref":"#"}`: "# refers to itself",
		`{"items":{"$ref":"#/$defs/a~1b%20c"},"$defs":{"a/b c":{"anyOf":[true,{"not":{"$ref":"#/items"}}]}}}`: "#/items refers to itself",
		`{"properties":{"a/b":{"if":{"$ref":"#/properties/a~1b"}}}}`:                                          "#/properties/a~1b refers to itself",
		`{"$anchor":"top","$ref":"#top"}`:                                                                     "must point into this schema",
		`{"items":{"$id":"http://127.0.0.1/inner","$ref":"#"}}`:                                               "only the whole schema",
		`{"$ref":"#/$defs/missing"}`:                                                                          "missing",
		`{"properties":{"n":{"type":["null","int"]}}}`:                                                        `#/properties/n/type is "int"`,
		`{"properties":{"n":{"maxLength":"100"}}}`:                                                            `#/properties/n/maxLength is "100", which is the wrong kind`,
		`{"items":{"$ref":"#/$defs/a"},"$defs":{"a":{"required":true}}}`:                                      "#/$defs/a/required is true, which is the wrong kind",
		`{"$schema":"http://json-schema.org/draft-04/schema#"}`:                                               "only drafts 7 and 2020-12",
	} {
		_, err := compileSchema(jsontext.Value(schema))
		assert.ErrorContains(t, err, cause, schema)
	}
}

func TestSchemasAsPeopleWriteThem(t *testing.T) {
	const tree = `"type":"object","properties":{"type":{"type":"string"},"children":{"items":{"$ref":"#"}}}}`
	for _, start := range []string{
		`{`,
		`{"$id":"http://127.0.0.1/tree","examples":[{"$ref":"elsewhere"}],`,
		`{"$schema":"http://json-schema.org/draft-07/schema",`,
		`{"$schema":"https://json-schema.org/draft/2020-12/schema#",`,
		`{"allOf":[{"$ref":"#/$defs/twice"},{"$ref":"#/$defs/twice"}],"$defs":{"twice":{}},`,
	} {
		schema, err := compileSchema(jsontext.Value(start + tree))
		require.NoError(t, err, start)
		assert.NoError(t, schema.Validate(map[string]any{"children": []any{map[string]any{"type": "leaf"}}}), start)
		assert.Error(t, schema.Validate(map[string]any{"children": []any{map[string]any{"type": 1}}}), start)
	}
}
