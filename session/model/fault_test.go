package model_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/testrig"
	"agent-sidecar/session/model"
	"agent-sidecar/session/model/scripted"
)

// answerWith starts a server that is not strict, for what the scripted model would never send.
func answerWith(tb testing.TB, wireAPI string, handler http.HandlerFunc) model.Provider {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return model.Provider{BaseURL: server.URL + "/v1", WireAPI: wireAPI, RequestMaxRetries: new(0), StreamMaxRetries: new(0)}
}

func TestABrokenStreamIsRetriedWithNothingDoubled(t *testing.T) {
	for _, fault := range []scripted.Fault{scripted.Cut, scripted.EndEarly, scripted.Overload} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			eachFormat(t, func(t *testing.T, wireAPI string) {
				whole := scripted.Reply{Text: []string{"once"}, Calls: []scripted.Call{{Name: "a", Arguments: "{}"}}}
				broken := whole
				broken.Fault = fault
				c := begin(t, serve(t, broken, whole).Provider(wireAPI))
				assert.Equal(t, []string{"assistant once", "call a {}"}, outline(c.step().Entries))
				assert.Equal(t, "once", c.shown[model.Assistant])
				require.Len(t, c.retries, 1)
				assert.Equal(t, 5, c.retries[0].MaxAttempts)
			})
		})
	}
}

func TestSilenceIsAnError(t *testing.T) {
	for name, reply := range map[string]scripted.Reply{"before": {Hold: make(chan struct{})}, "within": {Text: []string{"a"}, Fault: scripted.Stall}} {
		server := serve(t)
		server.Otherwise(reply)
		p := server.Provider("")
		p.StreamIdleTimeoutMs, p.RequestMaxRetries, p.StreamMaxRetries = 50, new(1), new(1)
		c := begin(t, p)
		_, err := c.try()
		assert.ErrorContains(t, err, "nothing came for 50ms (after 2 attempts)", name)
	}
}

func TestDeltasAreShownBeforeTheReplyEnds(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		seen := make(chan struct{})
		c := begin(t, serve(t, scripted.Reply{Text: []string{"early"}, Pause: seen}).Provider(wireAPI))
		_, err := c.client.Stream(testrig.Context(t), c.Request, func(model.Event) { close(seen) })
		assert.NoError(t, err)
	})
}

func TestRetriesAreCapped(t *testing.T) {
	server := serve(t, scripted.Fail(408), scripted.Fail(409), scripted.Fail(429), scripted.Fail(529), scripted.Fail(500))
	c := begin(t, server.Provider(""))
	_, err := c.try()
	assert.EqualError(t, err, "mine: HTTP 500: Internal Server Error (after 5 attempts)")
	require.Len(t, c.retries, 4)
	assert.Equal(t, 4, c.retries[3].Attempt)
}

func TestAWaitFollowsRetryAfterAndCanBeCancelled(t *testing.T) {
	for _, header := range []http.Header{
		{"Retry-After": {"50"}},
		{"Retry-After-Ms": {"50000"}, "Retry-After": {"1"}},
		{"Retry-After": {time.Now().Add(55 * time.Second).UTC().Format(http.TimeFormat)}},
	} {
		c := begin(t, serve(t, scripted.Reply{Status: 429, Header: header}).Provider(""))
		ctx, cancel := context.WithCancel(t.Context())
		var wait time.Duration
		_, err := c.client.Stream(ctx, c.Request, func(e model.Event) {
			wait = e.Retry.Wait
			cancel()
		})
		assert.ErrorIs(t, err, context.Canceled)
		assert.Greater(t, wait, 2*time.Second, header)
		assert.LessOrEqual(t, wait, 55*time.Second, header)
	}
}

func TestAWaitInTheBodyIsKept(t *testing.T) {
	for _, body := range []string{
		`[{"error":{"status":"RESOURCE_EXHAUSTED","details":[{"retryDelay":"42s"}]}}]`,
		`{"error":{"message":"busy","metadata":{"retry_after_seconds":42}}}`,
		`{"error":{"message":"busy","metadata":{"raw":"{\"retry_after\":\"42\"}"}}}`,
		`{"error":{"message":"Please try again in 42s. Thanks"}}`,
		`Retry after 42 seconds.`,
	} {
		p := answerWith(t, model.Chat, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, http.StatusTooManyRequests) })
		p.RequestMaxRetries = nil
		c := begin(t, p)
		ctx, cancel := context.WithCancel(t.Context())
		var wait time.Duration
		_, err := c.client.Stream(ctx, c.Request, func(e model.Event) {
			wait = e.Retry.Wait
			cancel()
		})
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 42*time.Second, wait, body)
	}
}

func TestAReplyThatStopsBadlyIsNotUsed(t *testing.T) {
	anthropic := func(delta string) string {
		return sse(`{"type":"content_block_start","content_block":{"type":"tool_use","id":"c","name":"a","input":{}}}`,
			`{"type":"message_delta","delta":`+delta+`}`, `{"type":"message_stop"}`)
	}
	for _, tc := range []struct{ wireAPI, stream, want string }{
		{model.Anthropic, anthropic(`{"stop_reason":"schema_enforcement_failed"}`), "did not match its schema"},
		{model.Anthropic, anthropic(`{"stop_reason":"pause_turn"}`), "for the reason pause_turn"},
		{model.Anthropic, anthropic(`{"stop_reason":"refusal","stop_details":{"category":"bio"}}`), "stopped the reply: bio"},
		{model.Anthropic, anthropic(`{"stop_reason":"refusal","stop_details":{"explanation":"an image of a context window"}}`), "an image of"},
		{model.Responses, sse(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_messages"}}}`), "max_messages"},
		{model.Responses, sse(`{"type":"response.completed","response":{"status":"failed"}}`), "the reply failed"},
		{model.Chat, sse(`{"choices":[{"delta":{"content":"half"}}]}`, "[DONE]"), "neither a finish_reason"},
		{model.Chat, sse(`{"choices":[{"delta":{"content":"half"}}]}`, `{"object":"error","message":"the engine died"}`, "[DONE]"), "the engine died"},
		{model.Chat, chatDeltas("content_filter: RECITATION"), "its content filter"},
		{model.Chat, sse(`{"error":{"code":429,"message":"Too many tokens, please wait"}}`), "Too many tokens"},
		{model.Chat, sse(`{"choices":[{"delta":{"content":"half"}}],"x_groq":{"error":"over_capacity"}}`, "[DONE]"), "over_capacity"},
	} {
		c, _ := replay(t, tc.wireAPI, tc.stream)
		c.History[0].Images = []model.Image{{MIMEType: "image/png", Data: []byte("x")}}
		response, err := c.try()
		assert.ErrorContains(t, err, tc.want)
		assert.NotErrorIs(t, err, model.ErrContextFull)
		assert.Empty(t, response.Entries)
		assert.Empty(t, c.retries)
	}
}

func TestRefusalsThatFailAtOnce(t *testing.T) {
	tomorrow := time.Now().Add(24 * time.Hour)
	for _, tc := range []struct {
		status           int
		header           http.Header
		body, want       string
		meansContextFull bool
	}{
		{429, nil, `{"error":{"message":"You exceeded your quota","type":"insufficient_quota","param":null}}`, "HTTP 429: You exceeded your quota", false},
		{429, nil, fmt.Sprintf(`{"error":{"type":"usage_limit_reached","resets_at":%d}}`, tomorrow.Unix()), tomorrow.Format("on 2 January)"), false},
		{429, nil, `{"error":{"type":"rate_limit_error","message":"spent","details":{"error_code":"contract_spend_limit_reached"}}}`, "429: spent", false},
		{429, nil, `[{"error":{"message":"spent","details":[{"violations":[{"quotaId":"RequestsPerDayPerModel"}]},{"retryDelay":"3s"}]}}]`, "429: spent", false},
		{429, nil, `{"error":{"message":"Please retry after 2 hours."}}`, "(try again after ", false},
		{400, nil, `{"error":{"message":"gateway","metadata":{"raw":"{\"error\":{\"message\":\"upstream\"}}"}}}`, "400: gateway: upstream", false},
		{400, nil, `{"error":{"message":"gateway","metadata":{"raw":"prompt is too long"}}}`, "gateway: prompt is too long", true},
		{400, nil, `{"error":{"message":"upstream: <!DOCTYPE html>\n<html><head><title>Bad &amp; gone</title></head><p>nginx</p></html> (id 7)"}}`, "400: upstream: Bad & gone (id 7)", false},
		{400, nil, `{"error":{"message":"gateway","metadata":{"raw":"<h1>No entry</h1><hr><p>nginx</p>"}}}`, "400: gateway: No entry", false},
		{400, nil, `{"error":{"message":"unexpected <html> in the input"}}`, "400: unexpected <html> in the input", false},
		{422, nil, `{"message":{"detail":[{"loc":["body","seed"],"msg":"not permitted"}]}}`, "422: body.seed: not permitted", false},
		{429, http.Header{"Retry-After": {"7200"}}, "slow down", "slow down (try again after ", false},
		{500, http.Header{"X-Should-Retry": {"false"}}, "", "HTTP 500: Internal Server Error", false},
		{401, nil, `{"error":"no such key"}`, "HTTP 401: no such key", false},
		{403, nil, `{"error":"this key is over its token limit"}`, "token limit", false},
		{404, nil, `{"detail":"Not Found"}`, "check the model's name", false},
		{307, http.Header{"Location": {"/elsewhere"}}, "", "the server redirects", false},
		{200, http.Header{"Content-Type": {"text/html"}}, "<h1>Log\n in</h1>" + strings.Repeat("é", 5000), "check base_url and wire_api. It says: Log in", false},
		{400, nil, `{"error":{"code":"context_length_exceeded","message":"too long"}}`, "too long", true},
		{400, nil, `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 9 tokens > 8 maximum"}}`, "9 tokens", true},
		{500, nil, `{"error":{"code":500,"message":"Context size has been exceeded."}}`, "Context size", true},
		{413, nil, "", "Too Large", true},
		{200, nil, `data: {"type":"response.failed","response":{"error":{"code":"context_length_exceeded","message":"no"}}}` + "\n\n", "mine: no", true},
		{200, nil, `data: {"type":"error","code":"invalid_prompt","message":"refused"}` + "\n\n", "mine: refused", false},
		{200, nil, `data: {"type":"error","code":"rate_limit_exceeded","message":"Please try again in 6m0.5s. Thanks"}` + "\n\n", "(try again after ", false},
		{200, nil, "data: " + strings.Repeat("x", 32<<20+1), "larger than 32 MiB", false},
	} {
		p := answerWith(t, model.Responses, func(w http.ResponseWriter, _ *http.Request) {
			for name := range tc.header {
				w.Header().Set(name, tc.header.Get(name))
			}
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.body)
		})
		p.RequestMaxRetries, p.StreamMaxRetries = nil, nil
		c := begin(t, p)
		_, err := c.try()
		require.ErrorContains(t, err, tc.want)
		assert.Less(t, len(err.Error()), 1100)
		assert.Empty(t, c.retries, tc.want)
		if tc.meansContextFull {
			assert.ErrorIs(t, err, model.ErrContextFull)
		} else {
			assert.NotErrorIs(t, err, model.ErrContextFull)
		}
	}
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	eachFormat(t, func(t *testing.T, wireAPI string) {
		p := answerWith(t, wireAPI, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), "|", r.Header.Get("X-Org"), "|", r.Header.Get("X-Team"), "|", r.URL.RawQuery)
		})
		p.EnvKey, p.EnvHTTPHeaders, p.HTTPHeaders = "KEY", map[string]string{"X-Org": "ORG", "X-Unset": "UNSET"}, map[string]string{"X-Team": "a-team-of-some-length"}
		p.QueryParams = map[string]string{"api-version": "7", "key": "secret-in-the-query"}
		c := begin(t, p, "KEY", " secret-of-the-account\r\n", "ORG", "secret-of-the-org")

		_, streamErr := c.try()
		_, listErr := c.client.Models(t.Context())
		for _, err := range []error{streamErr, listErr} {
			assert.ErrorContains(t, err, "[redacted]|[redacted]|a-team-of-some-length|api-version=7&key=[redacted]")
			assert.NotContains(t, err.Error(), "secret")
		}
	})
}

func TestAServerThatIsDownIsNamedWithoutItsSecrets(t *testing.T) {
	server := serve(t)
	server.Close()
	p := server.Provider("")
	p.BaseURL, p.RequestMaxRetries = strings.Replace(p.BaseURL, "//", "//user:secret@", 1)+"?key=secret", new(0)
	_, err := begin(t, p).try()
	require.ErrorContains(t, err, "mine: no answer from 127.0.0.1:")
	assert.NotContains(t, err.Error(), "secret")
}

func TestACallThatTheServerCannotParseIsAskedForAgain(t *testing.T) {
	const complaint = `{"error":{"type":"invalid_request_error","code":"tool_use_failed","message":"there is no tool named context_window"}}`
	for status, body := range map[int]string{http.StatusBadRequest: complaint, http.StatusOK: sse(complaint)} {
		p := answerWith(t, model.Chat, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
		p.RequestMaxRetries, p.StreamMaxRetries = new(1), new(1)
		_, err := begin(t, p).try()
		assert.ErrorContains(t, err, "after 2 attempts")
		assert.NotErrorIs(t, err, model.ErrContextFull)
		assert.False(t, model.MayBeOverflow(err))
	}
}

func TestAFilteredPromptIsDeclined(t *testing.T) {
	c := begin(t, serve(t, scripted.Reply{Status: http.StatusBadRequest, Code: "content_filter", Message: "no"}).Provider(model.Chat))
	_, err := c.try()
	assert.ErrorIs(t, err, model.ErrDeclined)
}
