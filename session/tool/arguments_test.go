package tool

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"

	"agent-sidecar/session/model"
)

func TestOnlySlipsWithOneMeaningAreMended(t *testing.T) {
	tool := &Tool{Tool: model.Tool{Parameters: jsontext.Value(`{"type":"object","properties":{
		"n":{"type":"integer"},"on":{"anyOf":[{"type":"boolean"},{"type":"null"}]},"s":{"type":"string"},"any":{},
		"either":{"type":["string","number"]},"list":{"type":"array","items":{"type":"number"}}}}`)}}
	for given, want := range map[string]string{
		`{"n":" 3","on":"True","s":"4"}`:       `{"n":3,"on":true,"s":"4"}`,
		`{"n":"12345678901234567890"}`:         `{"n":12345678901234567890}`,
		`{"list":"[\"1\", 2]"}`:                `{"list":[1,2]}`,
		"```json\n{\"n\":1}\n```":              `{"n":1}`,
		`"{\"n\":\"1\"}"`:                      `{"n":1}`,
		`{"either":"1", "any":"2", "new":"3"}`: "",
		`{"n":"three","on":"1"}`:               "",
		`{"n":"1","n":"2"}`:                    "",
		`{"n":"1"`:                             "",
		"*** Begin Patch":                      "",
	} {
		if want == "" {
			want = given
		}
		assert.Equal(t, want, tool.MendArguments(given))
	}
}

func TestArgumentErrorsSpeakOfJSON(t *testing.T) {
	schema, _ := schemaOf[execParams]()
	for given, want := range map[string]string{
		`{"cmd":["ls"]}`:                     `"cmd" must be a string, not this array`,
		`{"cmd":"ls","prefix_rule":[1]}`:     `"prefix_rule/0" must be a string, not this number`,
		`{"cmd":"ls","yield_time_ms":"now"}`: `"yield_time_ms" must be a number, not this string`,
		`["ls"]`:                             "they must be one complete JSON object: the value must be an object, not this array",
		`{"cmd":"ls`:                         "they must be one complete JSON object: unexpected EOF after byte 10",
	} {
		assert.EqualError(t, decode(given, schema, new(execParams)), want)
	}
	assert.NoError(t, decode(`{"cmd":"ls","description":"Lists files","host":null}`, schema, new(execParams)))
	assert.ErrorContains(t, decode(`{"cmd":"ls","host":"devbox"}`, schema, new(execParams)), `there is no parameter "host"`)
}
