package model_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/session/model"
)

func TestEachServerIsAskedForItsWindow(t *testing.T) {
	const lmStudio = `{"models":[{"key":"other","loaded_instances":[{"id":"other","config":{"context_length":1}}]},{"key":"m","max_context_length":262144,"loaded_instances":`
	for name, tc := range map[string]struct {
		path, page string
		want       model.WindowReport
	}{
		"Ollama":              {"/api/ps", `{"models":[{"name":"m:7b","context_length":1},{"name":"m:latest","context_length":4096}]}`, model.WindowReport{Tokens: 4096, Server: model.Ollama}},
		"Ollama, idle":        {"/api/ps", `{"models":[]}`, model.WindowReport{Server: model.Ollama}},
		"LM Studio":           {"/api/v1/models", lmStudio + `[{"id":"m:2","config":{"context_length":8000}}]}]}`, model.WindowReport{Tokens: 8000, Server: model.LMStudio}},
		"LM Studio, idle":     {"/api/v1/models", lmStudio + `[]}]}`, model.WindowReport{Server: model.LMStudio}},
		"llama.cpp, any name": {"/props", `{"default_generation_settings":{"n_ctx":2048}}`, model.WindowReport{Tokens: 2048, Server: model.LlamaCpp}},
		"llama.cpp, an alias": {"/v1/models", `{"data":[{"id":"x","aliases":["m"],"meta":{"n_ctx":2048,"n_ctx_train":8192}}]}`, model.WindowReport{Tokens: 2048, Server: model.LlamaCpp}},
		"vLLM":                {"/v1/models", `{"data":[{"id":"x","max_model_len":1},{"id":"m","max_model_len":16384}]}`, model.WindowReport{Tokens: 16384, Server: model.VLLM}},
		"OpenRouter":          {"/v1/models", `{"data":[{"id":"x","context_length":null},{"id":"m","context_length":65536}]}`, model.WindowReport{Tokens: 65536}},
		"Anthropic":           {"/v1/models", `{"data":[{"id":"m","max_input_tokens":1000000}]}`, model.WindowReport{Tokens: 1_000_000}},
		"only as trained":     {"/v1/models", `{"data":[{"id":"m","meta":{"n_ctx_train":8192}}]}`, model.WindowReport{}},
		"nonsense":            {"/v1/models", `{"data":[{"id":"m","context_length":-1}]}`, model.WindowReport{}},
		"a web page":          {"/api/ps", `<html>`, model.WindowReport{}},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/team"+tc.path {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = io.WriteString(w, tc.page)
		}))
		report, err := connect(t, model.Provider{BaseURL: server.URL + "/team/v1"}).AskWindow(t.Context(), "m")
		server.Close()
		require.NoError(t, err, name)
		assert.Equal(t, tc.want, report, name)
	}
}

func TestAnOverflowIsKnownByItsMeaning(t *testing.T) {
	for message, want := range map[string]bool{
		"prompt token count of 9 exceeds the limit of 8":                        true,
		"The input token count (9) exceeds the maximum allowed (8)":             true,
		"This model's maximum prompt length is 8 but the request contains 9":    true,
		"Please reduce the length of the messages":                              true,
		"Your conversation is too long":                                         true,
		"the request has grown larger than the 8 tokens that this model takes":  true,
		"max_prompt_tokens_exceeded":                                            true,
		"Too many tokens":                                                       true,
		"Rate limit: input tokens per minute exceeded":                          false,
		"You have reached your monthly token limit":                             false,
		"The request queue is full":                                             false,
		"The request took too long":                                             false,
		"There is too little memory for the context size 131072":                false,
		"upstream: context deadline exceeded":                                   false,
		"messages.3.content: image size exceeds 5 MB":                           false,
		"Invalid 'input[4].call_id': string too long":                           false,
		"max_tokens: 90000 is greater than the 64000 output tokens of my model": false,
		"unknown model": false,
	} {
		_, err := begin(t, answerWith(t, model.Chat, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"error":{"type":"invalid_request_error","message":`+strconv.Quote(message)+`}}`)
		})).try()
		require.ErrorContains(t, err, message)
		if want {
			assert.ErrorIs(t, err, model.ErrContextFull)
		} else {
			assert.NotErrorIs(t, err, model.ErrContextFull)
		}
	}
}

func TestAReplyThatRunsIntoTheWindowIsAnOverflow(t *testing.T) {
	_, err := begin(t, answerWith(t, model.Anthropic, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"type":"message_delta","delta":{"stop_reason":"model_context_window_exceeded"}}`+"\n\n"+`data: {"type":"message_stop"}`+"\n\n")
	})).try()
	assert.ErrorIs(t, err, model.ErrContextFull)
}

func TestAGatewayThatIsDownSaysNothingOfTheWindow(t *testing.T) {
	p := answerWith(t, model.Chat, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	_, err := connect(t, p).AskWindow(t.Context(), "m")
	assert.ErrorContains(t, err, "502")
}
