package model_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

// serveStrictly starts a model that agrees to whatever its rules allow.
func serveStrictly(t *testing.T, rules scripted.Rules, script ...scripted.Reply) *scripted.Server {
	t.Helper()
	server, err := scripted.Start(script...)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	server.Enforce(rules)
	server.Otherwise(scripted.Say("ok"))
	return server
}

// beginAt talks to a model of a provider whose table holds only p.
func beginAt(t *testing.T, id, name string, p model.Provider) *talk {
	t.Helper()
	c := begin(t, p)
	var err error
	c.client, c.Model, err = model.NewCatalog(map[string]model.Provider{id: p}, nil, environment()).Open(id, name)
	require.NoError(t, err)
	return c
}

func TestAKnownServerRefusesNoHistory(t *testing.T) {
	mistral := scripted.Rules{StrictRoles: true, ShortCallIDs: true}
	for _, tc := range []struct {
		id, name string
		rules    scripted.Rules
	}{
		{"mistral", "m", scripted.Rules{StrictRoles: true, ShortCallIDs: true, Unknown: []string{"stream_options", "extra_content"}}},
		{"lmstudio", "mistralai/Devstral-Small", mistral},
		{"gemini", "m", scripted.Rules{SignedCalls: true, Unknown: []string{"prompt_cache_key", "cache_control"}}},
		{"groq", "m", scripted.Rules{Unknown: []string{"stream_options", "reasoning_content", "prompt_cache_key"}}},
	} {
		server := serveStrictly(t, tc.rules)
		rapid.Check(t, func(rt *rapid.T) {
			c := beginAt(t, tc.id, tc.name, model.Provider{BaseURL: server.URL})
			c.History, c.CacheKey = drawHistory(rt), "thread"
			_, err := c.try()
			require.NoError(rt, err)
			require.NoError(rt, server.Err(), tc.id)
		})
	}
}

func TestAnUnknownServersRulesAreLearnedOnce(t *testing.T) {
	server := serveStrictly(t, scripted.Rules{})
	rapid.Check(t, func(rt *rapid.T) {
		draw := func(name string) bool { return rapid.Bool().Draw(rt, name) }
		members := rapid.SampledFrom([]string{"stream_options", "cache_control", "block_binding"})
		server.Enforce(scripted.Rules{
			StrictRoles: draw("roles"), ShortCallIDs: draw("ids"), SignedCalls: draw("signed"), NoCustomTools: draw("functions"),
			Unknown: rapid.SliceOfN(members, 0, 3).Draw(rt, "unknown"),
		})
		name := rapid.SampledFrom([]string{"m", "claude-opus-5-6", "gpt-6.2-sol"}).Draw(rt, "model")
		c := beginAt(t, "mine", name, server.Provider(rapid.SampledFrom(formats).Draw(rt, "format")))
		history := drawHistory(rt)
		c.History, c.Tools = history, []model.Tool{{Name: "patch", Freeform: true}}
		_, err := c.try()
		require.NoError(rt, err)

		c.retries = nil
		c.say("more")
		_, err = c.try()
		require.NoError(rt, err)
		assert.Empty(rt, c.retries)
		requests := server.Requests()
		last := requests[len(requests)-1]
		for _, e := range history {
			assert.Contains(rt, strings.Join(last.Texts(e.Kind), "\n"), e.Text, "nothing is lost, or put in another's mouth")
		}
	})
}

func TestThinkingOutlivesAChangeOfTools(t *testing.T) {
	for name, retries := range map[string]int{"claude-sonnet-5-6": 0, "an-alias": 1} {
		server := serveStrictly(t, scripted.Rules{BoundThinking: true}, scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"one"}})
		p := server.Provider(model.Anthropic)
		p.HTTPHeaders = map[string]string{"anthropic-beta": "the-users-own"}
		c := beginAt(t, "mine", name, p)
		c.step()
		c.say("more")
		c.step()
		assert.Equal(t, []string{"hm"}, server.Requests()[1].Texts(model.Reasoning))
		assert.Contains(t, server.Requests()[1].Header.Get("Anthropic-Beta"), "the-users-own")

		c.Tools = []model.Tool{{Name: "late"}}
		c.say("more")
		c.step()
		assert.Len(t, c.retries, retries, name)
	}
}

func TestOnlyClaudeAsksAGatewayToCache(t *testing.T) {
	for name, want := range map[string]bool{"anthropic/claude-sonnet-5.6": true, "openai/gpt-6.2-sol": false} {
		server := serve(t, scripted.Say("ok"))
		beginAt(t, "openrouter", name, model.Provider{BaseURL: server.URL}).step()
		assert.Equal(t, want, strings.Contains(string(server.Requests()[0].Body), `"cache_control":{"type":"ephemeral"}`), name)
	}
}

func TestAFreeformToolGoesToTheModelsTrainedOnIt(t *testing.T) {
	for name, want := range map[string]string{"gpt-6.2-sol": "*** Begin", "gpt-4.1": `{"input":"*** Begin"}`} {
		server := serve(t, scripted.Reply{Calls: []scripted.Call{{Name: "patch", Arguments: "*** Begin", Freeform: true}}}, scripted.Say("ok"))
		c := beginAt(t, "mine", name, server.Provider(model.Responses))
		c.Tools = []model.Tool{{Name: "patch", Freeform: true}, {Name: "other"}}
		c.step()
		c.step()
		request := server.Requests()[1]
		assert.Equal(t, name == "gpt-6.2-sol", request.Tools[0].Freeform)
		assert.False(t, request.Tools[1].Freeform)
		assert.Equal(t, []string{want}, request.Texts(model.Call))
	}
}

func TestAMessageKeepsItsIDOnlyWithItsReasoning(t *testing.T) {
	for state, want := range map[string]string{
		`,"encrypted_content":"x"`: `"id":"msg_1","status":"completed","role":"assistant","content":[{"type":"output_text","text":"hi","annotations":[]}]`,
		"":                         `{"type":"message","role":"assistant","content":"hi"}`,
	} {
		c, sent := replay(t, model.Responses, sse(`{"type":"response.completed","response":{"output":[{"type":"reasoning","id":"rs_1"`+state+`},`+
			`{"type":"message","id":"msg_1","content":[{"type":"output_text","text":"hi"}]}]}}`))
		c.step()
		c.say("more")
		c.step()
		assert.Contains(t, sent(), want)
	}
}

func TestAzureIsFoundFromItsEndpoint(t *testing.T) {
	address := strings.TrimSuffix(answerWith(t, "", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.Path, http.StatusUnauthorized)
	}).BaseURL, "/v1")
	for _, ending := range []string{"", "/", "/openai/v1/"} {
		c := begin(t, model.Provider{BaseURL: address})
		var err error
		c.client, err = model.NewCatalog(nil, nil, environment("AZURE_OPENAI_API_KEY", "k", "AZURE_OPENAI_ENDPOINT", address+ending)).Client("azure")
		require.NoError(t, err)
		_, err = c.try()
		assert.EqualError(t, err, "Azure OpenAI: HTTP 401: /openai/v1/responses")
	}
	_, err := model.NewCatalog(nil, nil, environment("AZURE_OPENAI_API_KEY", "k")).Client("azure")
	assert.ErrorContains(t, err, "AZURE_OPENAI_ENDPOINT")
}

func TestGeminiIsListedByTheNamesThatItTakes(t *testing.T) {
	p := answerWith(t, "", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"data":[{"id":"models/gemini-3.8-flash"}]}`)
	})
	names, err := beginAt(t, "gemini", "m", p).client.Models(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"gemini-3.8-flash"}, names)
}

func TestAServersCountsAndChargeAreRead(t *testing.T) {
	const counts = `"prompt_tokens":10,"completion_tokens":2,"total_tokens":15,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":3}`
	for chunk, dollars := range map[string]float64{
		`{"usage":{` + counts + `,"cost":0.25,"cost_details":{"upstream_inference_cost":1}}}`:                0.25,
		`{"usage":{` + counts + `,"cost":0.25,"is_byok":true,"cost_details":{"upstream_inference_cost":1}}}`: 1.25,
		`{"usage":{` + counts + `,"cost":{"in":"another shape"}}}`:                                           0,
		`{"x_groq":{"usage":{` + counts + `}}}`:                                                              0,
	} {
		c, _ := replay(t, model.Chat, chatDeltas("stop", `{"content":"ok"}`)+sse(chunk))
		assert.Equal(t, thread.Usage{Input: 10, CachedInput: 4, CacheWrite: 3, Output: 5, CostUSD: dollars}, c.step().Usage)
	}
}

func TestAnAttemptThatFailsCostsToo(t *testing.T) {
	reply := scripted.Reply{Text: []string{"ok"}, Usage: thread.Usage{Input: 1_000_000, Output: 1}}
	cut := reply
	cut.Fault = scripted.Cut
	c := begin(t, serve(t, cut, reply).Provider(model.Anthropic))
	c.Model.Price = thread.Price{Input: 3, Output: 1}
	assert.InDelta(t, 6, c.step().Usage.CostUSD, 0.001)
}

func TestAServerMayRefuseItsOwnReasoning(t *testing.T) {
	for _, member := range []string{"reasoning", "reasoning_content"} {
		c := begin(t, answerWith(t, model.Chat, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), member) {
				http.Error(w, "messages.2."+member+": extra inputs are not permitted", http.StatusBadRequest)
				return
			}
			_, _ = io.WriteString(w, chatDeltas("stop", `{"`+member+`":"hm","content":"ok"}`))
		}))
		for range 3 {
			c.step()
			c.say("more")
		}
		assert.Len(t, c.retries, 1, member)
	}
}

func TestAConcessionThatDidNotHelpIsTakenBack(t *testing.T) {
	refusal := scripted.Reply{Status: http.StatusBadRequest, Message: "the cache_control service is down"}
	server := serve(t, refusal, refusal, scripted.Say("ok"))
	c := begin(t, server.Provider(model.Anthropic))
	_, err := c.try()
	require.Error(t, err)
	c.step()
	assert.Contains(t, string(server.Requests()[2].Body), "cache_control")
}

func TestAPresetsKeyGoesToNoOtherAddressUnasked(t *testing.T) {
	for _, tc := range []struct{ id, variable, envKey, want string }{
		{"gemini", "GEMINI_API_KEY", "", ""},
		{"gemini", "GEMINI_API_KEY", "GEMINI_API_KEY", "Bearer k"},
		{"azure", "AZURE_OPENAI_API_KEY", "", "Bearer k"}, // it has no address of its own
	} {
		server := serve(t, scripted.Say("ok"))
		c := begin(t, server.Provider(model.Chat))
		var err error
		c.client, err = model.NewCatalog(map[string]model.Provider{tc.id: {BaseURL: server.URL, EnvKey: tc.envKey}}, nil, environment(tc.variable, "k")).Client(tc.id)
		require.NoError(t, err)
		c.step()
		assert.Equal(t, tc.want, server.Requests()[0].Header.Get("Authorization"), tc)
	}
}
