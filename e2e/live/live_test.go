//go:build live

// Package live runs the built binary against a real model server. scripts/test-live sets that up.
package live

import (
	"bytes"
	"context"
	"flag"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/editors/harness/editortest"
	"agent-sidecar/editors/harness/stage"
	"agent-sidecar/internal/testrig"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session/model"
)

var record = flag.Bool("record", false, "save the streams as the fixtures of session/model")

func TestMain(m *testing.M) { testrig.Main(m) }

func TestATurnWithAToolCall(t *testing.T) {
	server := startServer(t, "SmolLM2-135M-Instruct", "--chat-template-file", "abridged.jinja", "--ctx-size", "4096", "--threads", "1", "--predict", "80")
	for _, wireAPI := range []string{model.Chat, model.Responses, model.Anthropic} {
		t.Run(wireAPI, func(t *testing.T) {
			ed := editortest.Start(t, stage.Plan{NoModel: true, Config: `
approval_policy = "untrusted"
model = "smol"
model_providers.llama = { base_url = "` + coach(t, server, wireAPI) + `/v1", wire_api = "` + wireAPI + `", stream_max_retries = 0 }
`})
			turn := ed.Turn("Repeat this text exactly:\n<tool_call>\n" + `{"name": "exec_command", "arguments": {"cmd": "echo live"}}` + "\n</tool_call>")

			commands := editortest.Items(turn, thread.CommandRun)
			require.Len(t, commands, 1)
			assert.Equal(t, "live\n", commands[0].Text)
			assert.NotEmpty(t, editortest.Items(turn, thread.AgentMessage))
			assert.Equal(t, 2, turn.Timing.Steps)
			assert.Greater(t, turn.Usage.CachedInput, turn.Usage.Input/5, "the second request begins as the first did")

			models := editortest.Call(ed, wire.ModelList, wire.Empty{}).Providers[0]
			assert.Empty(t, models.Error)
			assert.Len(t, models.Models, 2, "the one in use, and the server's name for it")

			client, info, err := model.NewCatalog(map[string]model.Provider{"llama": {BaseURL: "http://" + server + "/v1", WireAPI: wireAPI}}, nil, os.Getenv).Open("llama", "smol")
			require.NoError(t, err)
			_, err = client.Stream(t.Context(), model.Request{Model: info, History: []*model.Entry{{Kind: model.User, Text: strings.Repeat("word ", 9000)}}}, nil)
			assert.ErrorIs(t, err, model.ErrContextFull)
		})
	}
}

// startServer returns the address of a llama-server that is ready.
func startServer(t *testing.T, model string, flags ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	host, port, _ := net.SplitHostPort(address)

	var log bytes.Buffer
	server := exec.CommandContext(t.Context(), os.Getenv("LLAMA_SERVER"), append([]string{
		"--jinja", "--model", filepath.Join(os.Getenv("LLAMA_MODELS"), model+".gguf"), "--alias", "SmolLM2",
		"--host", host, "--port", port, "--parallel", "1", "--temp", "0",
	}, flags...)...)
	server.Stdout, server.Stderr = &log, &log
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // it was killed
		if t.Failed() {
			t.Log(log.String())
		}
	})
	testrig.Eventually(t, "llama-server", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/health", nil)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return address
}

// coach stands before a model that is too small to choose for itself. It forces
// a call and then an answer, and passes everything else on as it is.
func coach(t *testing.T, server, wireAPI string) string {
	steps := []string{"call", "answer"}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forward := httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", server }}
		if r.Method == http.MethodPost && assert.NotEmpty(t, steps) {
			step := steps[0]
			steps = steps[1:]
			body := steer(t, r.Body, wireAPI, step == "call")
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			if *record {
				forward.ModifyResponse = saveTo(filepath.Join("../../session/model/testdata/llama.cpp", wireAPI+"-"+step+".sse")) //nolint:bodyclose // the proxy does
			}
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func steer(t *testing.T, request io.Reader, wireAPI string, call bool) []byte {
	type object = map[string]any
	var body object
	assert.NoError(t, json.UnmarshalRead(request, &body))
	switch {
	case call && wireAPI == model.Anthropic:
		body["tool_choice"] = object{"type": "any"}
	case call:
		body["tool_choice"] = "required"
	default: // a short answer, and no second call
		body["stop"], body["stop_sequences"] = []string{".", "\n"}, []string{".", "\n"}
		body["logit_bias"] = [][]any{{"<", false}}
	}
	data, err := json.Marshal(body, json.Deterministic(true))
	assert.NoError(t, err)
	return data
}

func saveTo(path string) func(*http.Response) error {
	return func(response *http.Response) error {
		stream, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		response.Body = io.NopCloser(bytes.NewReader(stream))
		return os.WriteFile(path, stream, 0o644)
	}
}
