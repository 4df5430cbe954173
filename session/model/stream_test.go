package model_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model"
)

// replay answers every request with the same stream, and keeps the last request's body.
func replay(tb testing.TB, wireAPI, stream string) (c *talk, sent func() string) {
	bodies := make(chan string, 8)
	c = begin(tb, answerWith(tb, wireAPI, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case bodies <- string(body):
		default:
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, stream)
	}))
	return c, func() (last string) {
		for len(bodies) > 0 {
			last = <-bodies
		}
		return last
	}
}

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func chatDeltas(finish string, deltas ...string) string {
	var events []string
	for _, delta := range deltas {
		events = append(events, `{"error":null,"choices":[{"delta":`+delta+`}]}`)
	}
	return sse(append(events, `{"choices":[{"delta":{},"finish_reason":"`+finish+`"}]}`)...)
}

func TestChatCallsAreAssembledHoweverTheyAreNumbered(t *testing.T) {
	// Each fragment is index|id|name|arguments.
	for name, fragments := range map[string]string{
		"plain":             `0|1|a| 0|||{"x": 0|||1} 1|2|a|{"x":2}`,
		"interleaved":       `0|1|a|{"x": 1|2|a|{"x": 0|||1} 1|||2}`,
		"index absent":      `|1|a|{"x": |||1} |2|a|{"x": |||2}`,
		"by id alone":       `|1|a|{"x": |2|a|{"x": |1||1} |2||2}`,
		"index reused":      `0|1|a|{"x":1} 0|2|a| 0|||{"x":2}`,
		"no ids":            `0||a|{"x":1} 0||a|{"x":2}`,
		"one id":            `0|1|a|{"x":1} 1|1|a|{"x": 1|1||2}`,
		"id changes":        `0|1|a|{"x": 0|2||1} 1|3|a|{"x": 1|4||2}`,
		"name repeated":     `0|1|a|{"x": 0|2|a|1} 1|3|a|{"x":2} 1|3|a|`,
		"index per piece":   `0|1|a|{"x": 1|||1} 2|2|a|{"x": 3|||2}`,
		"name comes second": `0|1||{"x": 0||a|1} 1|2|| 1||a|{"x":2}`,
	} {
		var deltas []string
		for fragment := range strings.FieldsSeq(fragments) {
			f := strings.Split(fragment, "|")
			if f[0] == "" {
				f[0] = "null"
			}
			deltas = append(deltas, fmt.Sprintf(`{"tool_calls":[{"index":%s,"id":%q,"function":{"name":%q,"arguments":%q}}]}`, f[0], f[1], f[2], f[3]))
		}
		c, _ := replay(t, model.Chat, chatDeltas("stop", deltas...))
		entries := c.step().Entries
		if assert.Equal(t, []string{`call a {"x":1}`, `call a {"x":2}`}, outline(entries), name) {
			assert.NotEqual(t, entries[0].CallID, entries[1].CallID, name)
		}
	}
}

func TestWhatServersSendBesideTheUsual(t *testing.T) {
	for name, tc := range map[string]struct {
		wireAPI, stream string
		want            []string
		replayed        string
	}{
		"a finish that promises calls": {model.Chat, chatDeltas("tool_calls", `{"content":"hi","tool_calls":null}`), []string{"assistant hi"}, `"content":"hi"`},
		"a count in place of a finish": {
			model.Chat, sse(`{"choices":[{"delta":{"content":"hi"}}],"usage":{"completion_tokens":1}}`, "[DONE]"), []string{"assistant hi"}, `"content":"hi"`,
		},
		"arguments as an object, with Gemini's signature": {
			model.Chat, chatDeltas("stop", `{"tool_calls":[{"id":"1","function":{"name":"a","arguments":{"x":1}},"extra_content":{"google":{"thought_signature":"s"}}}]}`),
			[]string{`call a {"x":1}`}, `"extra_content":{"google":{"thought_signature":"s"}}`,
		},
		"Ollama's reasoning": {model.Chat, chatDeltas("stop", `{"reasoning":"hm"}`, `{"content":"hi"}`), []string{"reasoning hm", "assistant hi"}, `"reasoning":"hm"`},
		"OpenRouter's reasoning": {
			model.Chat, chatDeltas("stop",
				`{"reasoning":"h","reasoning_details":[{"type":"reasoning.text","text":"h","index":0}]}`,
				`{"reasoning":"m","reasoning_details":[{"type":"reasoning.text","text":"m","signature":"s","index":0}]}`,
				`{"content":"hi","reasoning_details":[{"type":"reasoning.encrypted","data":"d","index":0}]}`),
			[]string{"reasoning hm", "assistant hi"},
			`"reasoning_details":[{"index":0,"signature":"s","text":"hm","type":"reasoning.text"},{"data":"d","index":0,"type":"reasoning.encrypted"}]`,
		},
		"items only at the end, with a phase": {
			model.Responses, sse(`{"type":"response.novel","delta":{}}`, `{"type":"response.completed","response":{"usage":null,"output":[{"type":"web_search_call","output":1},`+
				`{"type":"reasoning","id":"r","summary":[],"encrypted_content":"e"},{"type":"message","phase":"commentary","content":[{"type":"refusal","refusal":"no"}]}]}}`),
			[]string{"reasoning", "assistant no"}, `{"type":"reasoning","id":"r","summary":[],"encrypted_content":"e"},{"type":"message","role":"assistant","phase":"commentary"`,
		},
		"redacted thinking, and a whole input": {
			model.Anthropic, sse(`{"type":"novel","delta":1}`, `{"type":"content_block_start","index":0,"content_block":{"type":"redacted_thinking","data":"d"}}`,
				`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t","name":"a","input":{"x":1}}}`, `{"type":"message_stop"}`),
			[]string{"reasoning", `call a {"x":1}`}, `[{"type":"redacted_thinking","data":"d"},{"type":"tool_use","id":"t","name":"a","input":{"x":1}}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, sent := replay(t, tc.wireAPI, tc.stream)
			assert.Equal(t, tc.want, outline(c.step().Entries))
			c.say("more")
			c.step()
			assert.Contains(t, sent(), tc.replayed)
		})
	}
}

func TestAFilteredReplyIsAnError(t *testing.T) {
	for wireAPI, stream := range map[string]string{
		model.Chat:      chatDeltas("content_filter", `{"content":"a"}`),
		model.Responses: sse(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`),
		model.Anthropic: sse(`{"type":"message_delta","delta":{"stop_reason":"refusal"}}`, `{"type":"message_stop"}`),
	} {
		c, _ := replay(t, wireAPI, stream)
		_, err := c.try()
		assert.EqualError(t, err, "mine: its content filter stopped the reply", wireAPI)
	}
}

func TestHowEachModelIsAskedToReason(t *testing.T) {
	catalog := model.NewCatalog(nil, nil, environment())
	for _, tc := range []struct{ wireAPI, name, effort, want string }{
		{model.Responses, "gpt-5.5", "", `"store":false,"prompt_cache_key":"k","include":["reasoning.encrypted_content"],"reasoning":{"summary":"auto"},"input"`},
		{model.Responses, "gpt-4.1", "", `"store":false,"prompt_cache_key":"k","input"`},
		{model.Responses, "gpt-5-chat-latest", "", `"store":false,"prompt_cache_key":"k","input"`},
		{model.Chat, "qwen", "low", `"stream_options":{"include_usage":true},"reasoning_effort":"low","messages"`},
		{model.Anthropic, "claude-opus-5-6", "max", `"thinking":{"type":"adaptive","display":"summarized","block_binding":{"prefix_mismatch_behavior":"drop_block"}},"output_config":{"effort":"max"},"messages"`},
		{model.Anthropic, "claude-haiku-4-5", "medium", `"thinking":{"type":"enabled","budget_tokens":8000},"messages"`},
		{model.Anthropic, "claude-haiku-4-5", "", `"max_tokens":64000,"cache_control":{"type":"ephemeral"},"messages"`},
	} {
		c, sent := replay(t, tc.wireAPI, "")
		c.Model, c.Effort, c.Instructions, c.CacheKey = catalog.Info(tc.name), tc.effort, "", "k"
		_, err := c.try()
		require.ErrorContains(t, err, "ended before its last event")
		assert.Contains(t, sent(), tc.want)
	}
}

func BenchmarkDeltas(b *testing.B) {
	for wireAPI, events := range map[string][3]string{
		model.Responses: {`{"type":"response.created"}`, `{"type":"response.output_text.delta","sequence_number":4,"item_id":"item_1","output_index":0,"content_index":0,"delta":"word ","logprobs":[]}`, `{"type":"response.completed","response":{}}`},
		model.Chat:      {`{}`, `{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,"delta":{"content":"word "},"finish_reason":null}]}`, "[DONE]"},
		model.Anthropic: {`{"type":"content_block_start","index":0,"content_block":{"type":"text"}}`, `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"word "}}`, `{"type":"message_stop"}`},
	} {
		b.Run(wireAPI+"/20000", func(b *testing.B) {
			c, _ := replay(b, wireAPI, sse(events[0])+strings.Repeat(sse(events[1]), 20_000)+sse(events[2]))
			b.ReportAllocs()
			for b.Loop() {
				size, reports := 0, 0
				_, err := c.client.Stream(b.Context(), c.Request, func(e model.Event) { size, reports = size+len(e.Delta), reports+1 })
				require.NoError(b, err)
				require.Equal(b, 20_000*len("word "), size)
				b.ReportMetric(float64(reports), "reports/op")
			}
		})
	}
}

// The streams are llama.cpp's own, saved by `make test-live ARGS=-record`.
func TestRecordedStreams(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		recorded := func(step string) string { return testrig.ReadFile(t, "testdata/llama.cpp/"+wireAPI+"-"+step+".sse") }

		c, _ := replay(t, wireAPI, recorded("call"))
		call := c.step()
		require.Len(t, call.Entries, 1)
		assert.Equal(t, "exec_command", call.Entries[0].Name)
		assert.JSONEq(t, `{"cmd":"echo live"}`, call.Entries[0].Text)

		c, _ = replay(t, wireAPI, recorded("answer"))
		answer := c.step()
		require.Len(t, answer.Entries, 1)
		assert.Equal(t, c.shown[model.Assistant], answer.Entries[0].Text)
		assert.Greater(t, answer.Usage.Input, answer.Usage.CachedInput)
		assert.Positive(t, answer.Usage.CachedInput)
		assert.Positive(t, answer.Usage.Output)

		c, _ = replay(t, wireAPI, recorded("call")[:len(recorded("call"))/2])
		_, err := c.try()
		assert.ErrorContains(t, err, "the reply broke off")
	})
}
