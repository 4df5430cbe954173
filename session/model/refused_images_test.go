package model_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/session/model"
)

func TestOneRefusedImageCostsNoOther(t *testing.T) {
	encoded := func(name string) string { return "base64," + base64.StdEncoding.EncodeToString([]byte(name)) + `"` }
	for name, tc := range map[string]struct {
		refuses func(body string) bool
		want    []string
	}{
		"one is bad":     {func(body string) bool { return strings.Contains(body, encoded("c")) }, []string{"a", "b", "d"}},
		"too many":       {func(body string) bool { return strings.Count(body, "base64,") > 3 }, []string{"b", "c", "d"}},
		"one at a time":  {func(body string) bool { return strings.Count(body, "base64,") > 1 }, []string{"a"}},
		"none is of use": {func(body string) bool { return strings.Contains(body, "base64,") }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			bodies := make(chan string, 1)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if tc.refuses(string(body)) {
					http.Error(w, "an image is not valid", http.StatusBadRequest)
					return
				}
				bodies <- string(body)
				_, _ = io.WriteString(w, sse(`{"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}`, "[DONE]"))
			}))
			t.Cleanup(server.Close)
			c := begin(t, model.Provider{BaseURL: server.URL, WireAPI: model.Chat})
			send := func(names ...string) (sent []string) {
				message := &model.Entry{Kind: model.User, Text: "look"}
				for _, name := range names {
					message.Images = append(message.Images, model.Image{MIMEType: "image/png", Data: []byte(name)})
				}
				c.History, c.retries = append(c.History, message), nil
				_, err := c.try()
				require.NoError(t, err)
				body := <-bodies
				for _, name := range []string{"a", "b", "c", "d"} {
					if strings.Contains(body, encoded(name)) {
						sent = append(sent, name)
					}
				}
				return sent
			}
			send("a")
			assert.Equal(t, tc.want, send("b", "c", "d"))
			assert.Equal(t, tc.want, send())
			assert.Empty(t, c.retries, "the lesson is kept")

			c.Memo = new(model.Memo)
			assert.Len(t, send(), len(tc.want), "a restart costs no more")
		})
	}
}
