package model_test

import (
	"bytes"
	"flag"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	testrig.Main(m)
}

var formats = []string{model.Responses, model.Chat, model.Anthropic}

func eachFormat(t *testing.T, test func(t *testing.T, wireAPI string)) {
	for _, wireAPI := range formats {
		t.Run(wireAPI, func(t *testing.T) {
			t.Parallel()
			test(t, wireAPI)
		})
	}
}

func environment(pairs ...string) func(string) string {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1]
			}
		}
		return ""
	}
}

func connect(tb testing.TB, p model.Provider, env ...string) model.Client {
	tb.Helper()
	client, err := model.NewCatalog(map[string]model.Provider{"mine": p}, nil, environment(env...)).Client("mine")
	require.NoError(tb, err)
	return client
}

// serve starts a model that must find nothing to refuse.
func serve(t *testing.T, script ...scripted.Reply) *scripted.Server {
	t.Helper()
	server, err := scripted.Start(script...)
	require.NoError(t, err)
	t.Cleanup(func() {
		server.Close()
		assert.NoError(t, server.Err())
	})
	return server
}

// A talk is a conversation, and what an editor would have shown of its last reply.
type talk struct {
	model.Request
	t       testing.TB
	client  model.Client
	shown   map[model.Kind]string
	retries []model.Retry
}

func begin(tb testing.TB, p model.Provider, env ...string) *talk {
	tb.Helper()
	return &talk{t: tb, client: connect(tb, p, env...), Request: model.Request{
		Model: thread.ModelInfo{Name: "m"}, Instructions: "Be brief.", Memo: new(model.Memo),
		History: []*model.Entry{{Kind: model.User, Text: "hello"}},
	}}
}

func (c *talk) try() (model.Response, error) {
	c.shown = map[model.Kind]string{}
	response, err := c.client.Stream(testrig.Context(c.t), c.Request, func(e model.Event) {
		if e.Retry != nil {
			clear(c.shown)
			c.retries = append(c.retries, *e.Retry)
			return
		}
		c.shown[e.Kind] += e.Delta
	})
	c.History = append(c.History, response.Entries...)
	return response, err
}

// step gets a reply, and answers each of its calls.
func (c *talk) step() model.Response {
	c.t.Helper()
	response, err := c.try()
	require.NoError(c.t, err)
	for _, e := range response.Entries {
		if e.Kind == model.Call {
			c.History = append(c.History, &model.Entry{Kind: model.Result, CallID: e.CallID, Freeform: e.Freeform, Text: "ran " + e.Name})
		}
	}
	return response
}

func (c *talk) say(text string) {
	c.History = append(c.History, &model.Entry{Kind: model.User, Text: text})
}

func outline(entries []*model.Entry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, strings.Join(strings.Fields(string(e.Kind)+" "+e.Name+" "+e.Text), " "))
	}
	return lines
}

func TestAToolRoundWithReasoning(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		usage := thread.Usage{Input: 900, CachedInput: 800, Output: 70}
		server := serve(t, scripted.Reply{
			Reasoning: []string{"think", "ing"}, Text: []string{"look", "ing"}, Usage: usage,
			Calls: []scripted.Call{{Name: "a", Arguments: `{"x":"é"}`}, {Name: "b", Arguments: `{}`}},
		}, scripted.Say("done"))
		c := begin(t, server.Provider(wireAPI))
		c.Effort, c.TraceID = "high", "0af7651916cd43dd8448eb211c80319c"
		c.Tools = []model.Tool{{Name: "a", Description: "does a", Parameters: jsontext.Value(`{"type":"object"}`)}}

		first := c.step()
		assert.Equal(t, []string{"reasoning thinking", "assistant looking", `call a {"x":"é"}`, "call b {}"}, outline(first.Entries))
		assert.Equal(t, map[model.Kind]string{model.Reasoning: "thinking", model.Assistant: "looking"}, c.shown)
		assert.Equal(t, usage, first.Usage)
		assert.False(t, first.Truncated)

		c.step()
		second := server.Requests()[1]
		assert.Equal(t, "Be brief.\nhello\nthinking\nlooking\n{\"x\":\"é\"}\n{}\nran a\nran b", second.Text())
		assert.Equal(t, c.Tools, second.Tools)
		assert.Equal(t, "high", second.Effort)
		assert.Regexp(t, "^00-"+c.TraceID+"-[0-9a-f]{16}-01$", second.Header.Get("Traceparent"))
	})
}

func TestEachRequestExtendsTheLastOnOneConnection(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		server := serve(t)
		server.Otherwise(scripted.Reply{Reasoning: []string{"hm"}, Calls: []scripted.Call{{Name: "a", Arguments: "{}"}}})
		c := begin(t, server.Provider(wireAPI))
		for range 4 {
			c.step()
		}
		c.Memo = nil // as after a restart
		c.step()

		requests := server.Requests()
		for i, next := range requests[1:] {
			prefix := bytes.TrimSuffix(requests[i].Body, []byte("]}"))
			assert.Equal(t, string(prefix), string(next.Body[:len(prefix)]))
		}
		assert.Equal(t, 1, server.Connections())
	})
}
