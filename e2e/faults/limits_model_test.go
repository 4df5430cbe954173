//go:build faults

package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfAModelsReply(t *testing.T) {
	const (
		delta = `data: {"type":"response.output_text.delta","item_id":"a","delta":"%s"}` + "\n\n"
		last  = "\n\n" + `data: {"type":"response.completed","response":{"output":[{"type":"message","content":[{"text":"ok"}]}]}}` + "\n\n"
	)
	answer := func(t *testing.T, stream ...io.Reader) string {
		body := io.MultiReader(stream...)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost { // the question about its window
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.Copy(w, body) // until the sidecar hangs up
		}))
		t.Cleanup(server.Close)
		return setup{config: fmt.Sprintf("model_providers.raw.base_url = %q", server.URL)}.run(t, "run --provider raw --model scripted go")
	}
	failures := func(failure scripted.Reply) func(*testing.T, int) string {
		return func(t *testing.T, n int) string {
			return setup{}.play(t, slices.Repeat([]scripted.Reply{failure}, n)...)
		}
	}
	tryLimits(t, []limit{
		{name: "an event", edge: 32 * miB, endless: true, accepted: succeeded, refusal: "32 MiB", try: func(t *testing.T, n int) string {
			return answer(t, strings.NewReader("data: "), streamed(`{"type":"unknown","padding":"`, `"}`, n), strings.NewReader(last))
		}},
		{name: "its text", edge: 16 * miB, endless: true, accepted: succeeded, refusal: "16 MiB", try: func(t *testing.T, n int) string {
			const piece = 64 * kiB
			whole, rest := fmt.Sprintf(delta, filled(piece)), fmt.Sprintf(delta, filled(n%piece))
			return answer(t, repeated(whole, n/piece*len(whole)), strings.NewReader(rest+last))
		}},
		{name: "its stream", edge: 256 * miB, endless: true, accepted: succeeded, refusal: "256 MiB", try: func(t *testing.T, n int) string {
			return answer(t, repeated(": "+filled(kiB)+"\n", n-len(last)), strings.NewReader(last))
		}},
		{name: "failed requests", edge: 4, accepted: completed, refusal: "after 5 attempts", try: failures(scripted.Fail(http.StatusServiceUnavailable))},
		{name: "broken streams", edge: 5, accepted: completed, refusal: "after 6 attempts", try: failures(scripted.Reply{Text: []string{"a"}, Fault: scripted.Cut})},
		{name: "a key that is redacted", edge: 12, past: 11, accepted: "is [redacted]", refusal: "is xxx", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Model.Play(scripted.Reply{Status: http.StatusBadRequest, Message: "the key is " + filled(n)})
			config := filepath.Join(ed.Home, "config.toml")
			keyed := fmt.Sprintf("\nmodel_providers.keyed = { base_url = %q, experimental_bearer_token = %q }", ed.Model.URL, filled(n))
			testrig.WriteFile(t, config, testrig.ReadFile(t, config)+keyed)
			return send(ed, thread.Update{Provider: new("keyed"), Model: new(scripted.Name)}, editortest.Text("go")...)
		}},
		{name: "seconds of Retry-After", past: 61, refusal: "the turn failed", try: func(t *testing.T, n int) string {
			return setup{}.play(t, scripted.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {fmt.Sprint(n)}}})
		}},
		{name: "answers that do not fit the schema", edge: 2, accepted: completed, refusal: "does not fit", try: func(t *testing.T, n int) string {
			ed := setup{}.editor(t)
			ed.Model.Play(append(slices.Repeat([]scripted.Reply{scripted.Say("[]")}, n), scripted.Say("{}"))...)
			told := send(ed, thread.Update{OutputSchema: jsontext.Value(`{"type":"object"}`)}, editortest.Text("go")...)
			return told[strings.LastIndex(told, "\nthe turn "):]
		}},
	})
}
