package mcp

import (
	"bytes"
	stdjson "encoding/json"
	"log/slog"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAResultSaysEachThingOnce(t *testing.T) {
	const image = `{"type":"image","data":"AAAA","mimeType":"image/png"}`
	for answer, want := range map[string]string{
		`{"content":[{"type":"text","text":"a"}],"structuredContent":{"content":"a"}}`:                               "a",
		`{"content":[{"type":"text","text":"a"},{"type":"text","text":"2"}],"structuredContent":{"result":["a",2]}}`: "a\n2",
		`{"content":[{"type":"text","text":"a"}],"structuredContent":{"result":["a","b"]}}`:                          "a\n" + `{"result":["a","b"]}`,
		`{"content":[],"structuredContent":{"result":[]}}`:                                                           `{"result":[]}`,
		`{"content":[` + image + `],"structuredContent":{"content":[` + image + `]}}`:                                "",
		`{"content":[{"type":"resource","resource":{"uri":"u","blob":"aGk="}}]}`:                                     "[u]\nhi",
		`{"content":[{"type":"resource","resource":{"uri":"u","blob":"AAAA"}}]}`:                                     "[u]\n(not text)",
	} {
		var decoded sdk.CallToolResult
		require.NoError(t, stdjson.Unmarshal([]byte(answer), &decoded))
		assert.Equal(t, want, resultOf(&decoded).Text(), answer)
	}
}

func TestWhatIsPassedOnFromStdout(t *testing.T) {
	const schemaBound = `{"jsonrpc":"2.0","result":{"structuredContent":{"n":0.12345678901234567},"other":{"maximum":9223372036854775807}}}`
	for line, want := range map[string]string{
		`Received: {"jsonrpc":"2.0","id":1,"method":"tools/call"}`:                         "",
		`Ready...{"jsonrpc":"2.0","id":1,"method":"roots/list"}`:                           `{"jsonrpc":"2.0","id":1,"method":"roots/list"}`,
		`{"jsonrpc":"2.0","result":{"structuredContent":{"a": [ -9223372036854775807 ]}}}`: `{"jsonrpc":"2.0","result":{"structuredContent":{"a": [ "-9223372036854775807" ]}}}`,
		schemaBound: schemaBound,
	} {
		var passed bytes.Buffer
		new(stdioLink).passOn([]byte(line), &passed, slog.New(slog.DiscardHandler))
		assert.Equal(t, want, passed.String())
	}
}

func TestStructuredContentIsAddedUnlessTheTextRepeatsIt(t *testing.T) {
	for _, c := range []struct{ text, data, want string }{
		{"1 ticket", `{"keys":["T-1"]}`, "1 ticket\n" + `{"keys":["T-1"]}`},
		{`{ "b": 2, "a": 1 }`, `{"a":1,"b":2}`, `{ "b": 2, "a": 1 }`},
		{"plain", `{"result":"plain"}`, "plain"},
		{"[1]", `{"result":[1]}`, "[1]"},
		{"null", `{"other":1}`, "null\n" + `{"other":1}`},
	} {
		answer := &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: c.text}}, StructuredContent: decoded(t, c.data)}
		assert.Equal(t, c.want, resultOf(answer).Text())
	}
}
