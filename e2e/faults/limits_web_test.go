//go:build faults

package faults

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/session/model/scripted"
)

func TestLimitsOfTheWeb(t *testing.T) {
	const fetched = "[The text of"
	// fetch has the model get a URL of at least that length from a server.
	fetch := func(t *testing.T, urlLength int, serve http.HandlerFunc) string {
		server := httptest.NewServer(serve)
		defer server.Close()
		url := server.URL + "/"
		ed := editortest.Start(t, stage.Plan{Config: "network.allow = ['127.0.0.1']"})
		ed.Turn("go", scripted.Use("web_fetch", object{"url": url + filled(max(urlLength-len(url), 0))}), scripted.Say("done"))
		return ed.LastRequest().LastResult()
	}
	page := func(body io.Reader) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, body) }
	}
	tryLimits(t, []limit{
		{name: "a page", edge: 10 * miB, endless: true, accepted: fetched, refusal: "limit of 10 MiB", try: func(t *testing.T, n int) string {
			return fetch(t, 0, page(streamed("<html>", "", n)))
		}},
		{name: "its elements", edge: 200_000, accepted: fetched, refusal: "limit of 200,000 elements", try: func(t *testing.T, n int) string {
			return fetch(t, 0, page(strings.NewReader(strings.Repeat("<div>x ", n))))
		}},
		{name: "a URL", edge: 8 * kiB, accepted: fetched, refusal: "limit of 8 KiB", try: func(t *testing.T, n int) string {
			return fetch(t, n, page(strings.NewReader("words")))
		}},
		{name: "redirects", edge: 10, accepted: fetched, refusal: "limit of 10 redirects", try: func(t *testing.T, n int) string {
			return fetch(t, 0, func(w http.ResponseWriter, r *http.Request) {
				if hops, _ := strconv.Atoi(r.URL.RawQuery); hops < n {
					http.Redirect(w, r, "/?"+strconv.Itoa(hops+1), http.StatusFound)
				}
				_, _ = io.WriteString(w, "words")
			})
		}},
	})
}
