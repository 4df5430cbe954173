package scripted

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestItRefusesWhatProvidersRefuse(t *testing.T) {
	type pieces struct{ path, list, user, call, result, empty, reasoning string }
	for _, f := range []pieces{
		{
			"/responses", "input", `{"type":"message","role":"user","content":"hi"}`,
			`{"type":"function_call","call_id":"c","name":"a","arguments":"{}"}`,
			`{"type":"function_call_output","call_id":"c","output":"ok"}`,
			`{"type":"message","role":"assistant","content":[]}`,
			`{"type":"reasoning","summary":[],"encrypted_content":"foreign"}`,
		},
		{
			"/chat/completions", "messages", `{"role":"user","content":"hi"}`,
			`{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"a","arguments":"{}"}}]}`,
			`{"role":"tool","tool_call_id":"c","content":"ok"}`,
			`{"role":"assistant","content":null}`,
			`{"role":"assistant","content":"x","reasoning_content":"foreign"}`,
		},
		{
			"/messages", "messages", `{"role":"user","content":[{"type":"text","text":"hi"}]}`,
			`{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"a","input":{}}]}`,
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"ok"}]}`,
			`{"role":"assistant","content":[{"type":"text","text":" "}]}`,
			`{"role":"assistant","content":[{"type":"thinking","thinking":"x","signature":"foreign"}]}`,
		},
	} {
		for want, messages := range map[string][]string{
			"no more replies":      {f.user, f.call, f.result},
			"has no result":        {f.user, f.call, f.user, f.result},
			"answers no open call": {f.user, f.call, f.result, f.result},
			"empty or repeated":    {f.user, f.call, f.result, f.call, f.result},
			"empty assistant":      {f.user, f.empty, f.user},
			"not this model's":     {f.user, f.reasoning, f.user},
			"must end with":        {f.user, f.call},
			"must begin with":      {f.call, f.result},
		} {
			assert.ErrorContains(t, refusal(t, Rules{}, f.path, `"`+f.list+`":[`+strings.Join(messages, ",")+`]`), want, f.path)
		}
	}
}

func TestItRefusesWhatOneProviderRefuses(t *testing.T) {
	const (
		user  = `{"type":"message","role":"user","content":"hi"}`
		round = `"messages":[` + user + `,{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"a","arguments":"{}"}}]},` +
			`{"role":"tool","tool_call_id":"c","content":"ok"},` + user + `]`
		input  = `"input":[` + user + `]`
		blocks = `"messages":[{"role":"user","content":[{"type":"text","text":"hi"}]}]`
	)
	var many []string
	for i := range maxChatTools + 1 {
		many = append(many, fmt.Sprintf(`{"function":{"name":"t%d","parameters":{}}}`, i))
	}
	for _, tc := range []struct {
		rules               Rules
		path, members, want string
	}{
		{Rules{StrictRoles: true}, "/chat/completions", round, "only the assistant may follow"},
		{Rules{ShortCallIDs: true}, "/chat/completions", round, "an id must match"},
		{Rules{SignedCalls: true}, "/chat/completions", round, "lacks a thought_signature"},
		{Rules{Unknown: []string{"stream_options"}}, "/chat/completions", round + `,"stream_options":{}`, "stream_options is not"},
		{Rules{}, "/chat/completions", round + `,"tools":[` + strings.Join(many, ",") + `]`, "may have 128"},
		{Rules{NoCustomTools: true}, "/responses", input + `,"tools":[{"type":"custom","name":"a"}]`, "no kind of tool"},
		{Rules{}, "/responses", input + `,"tools":[{"name":"a","parameters":{"properties":{"x":{"type":"array"}}}}]`, "needs items"},
		{Rules{}, "/responses", `"input":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":"x"}]}]`, "needs id"},
		{Rules{}, "/messages", blocks + `,"tools":[{"name":"a","input_schema":{"oneOf":[]}}]`, "cannot begin with"},
		{Rules{}, "/messages", blocks + `,"thinking":{"block_binding":{"prefix_mismatch_behavior":"drop_block"}}`, "anthropic-beta"},
	} {
		assert.ErrorContains(t, refusal(t, tc.rules, tc.path, tc.members), tc.want)
	}
}

// refusal posts a request with these members to a server that has no script.
func refusal(t *testing.T, rules Rules, path, members string) error {
	server, err := Start()
	require.NoError(t, err)
	server.Enforce(rules)
	body := `{"model":"m","max_tokens":1,` + members + `}`
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Anthropic-Version", "2023-06-01")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	server.Close()
	assert.Equal(t, http.StatusBadRequest, response.StatusCode)
	return server.Err()
}
