package model

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// The servers that say with what window they run a model.
const (
	Ollama   = "Ollama"
	LMStudio = "LM Studio"
	LlamaCpp = "llama.cpp"
	VLLM     = "vLLM"
)

// A WindowReport is what a server says of a model's context window. The zero value means that it does not say.
type WindowReport struct {
	Tokens int `json:"tokens,omitzero"`
	// Server is set if the window is one that the server was started with, and not just a fact about the model.
	Server string `json:"server,omitzero"`
}

// Unloaded reports whether the server will choose the window only when a request makes it load the model.
func (r WindowReport) Unloaded() bool { return r.Server != "" && r.Tokens == 0 }

// A WindowSource is a server that can be asked about its models' windows.
type WindowSource interface {
	// AskWindow fails only if the server could not answer.
	AskWindow(ctx context.Context, name string) (WindowReport, error)
	// Origin identifies a model together with the address and key that reach it.
	Origin(name string) string
	// Hosted reports whether this looks like a vendor's service, and not a server that the user runs.
	Hosted() bool
}

func (c *client) Origin(name string) string { return digest(c.account, name) }

func (c *client) Hosted() bool { return c.base.Scheme == "https" && len(c.secrets) > 0 }

// A windowPage is one of a server's answers that may hold a window.
type windowPage interface {
	report(name string) WindowReport
}

func (c *client) AskWindow(ctx context.Context, name string) (WindowReport, error) {
	type question struct {
		path  string
		query url.Values
		page  windowPage
	}
	questions := []question{{c.base.Path + "/models", nil, new(modelList)}}
	if c.format == (anthropicFormat{}) {
		questions[0].query = url.Values{"limit": {"1000"}}
	}
	if root := strings.TrimSuffix(c.base.Path, "/v1"); !c.Hosted() {
		questions = append(questions,
			question{root + "/api/ps", nil, new(ollamaRunning)},
			question{root + "/api/v1/models", nil, new(lmStudioModels)},
			question{root + "/props", url.Values{"model": {name}}, new(llamaProps)})
	}
	for _, q := range questions {
		if err := c.fetchPage(ctx, q.path, q.query, q.page); err != nil {
			return WindowReport{}, err
		}
		if report := q.page.report(name); report != (WindowReport{}) && report.Valid() {
			return report, nil
		}
	}
	return WindowReport{}, nil
}

// Valid reports whether a model could have such a window.
func (r WindowReport) Valid() bool { return 0 <= r.Tokens && r.Tokens <= 1e9 }

// fetchPage leaves page empty if the server has no such page, or another one at that path.
func (c *client) fetchPage(ctx context.Context, path string, extra url.Values, page windowPage) error {
	request := c.newRequest(ctx, http.MethodGet, "")
	query := request.URL.Query()
	for name := range extra {
		query.Set(name, extra.Get(name))
	}
	request.URL.Path, request.URL.RawQuery = path, query.Encode()
	reply, err := transport().RoundTrip(request)
	if err != nil {
		return c.sign(c.unreachable(err))
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return c.sign(httpFault(reply)) // "it does not say" would be cached
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxEvent))
	if err == nil && reply.StatusCode == http.StatusOK {
		_ = json.Unmarshal(body, page, lenient())
	}
	return err
}

// modelList is GET /v1/models, to which each server adds a member of its own.
type modelList struct {
	Data []struct {
		ID               string   `json:"id"`
		Aliases          []string `json:"aliases"`
		MaxModelLen      int      `json:"max_model_len"`      // vLLM
		MaxInputTokens   int      `json:"max_input_tokens"`   // Anthropic
		ContextLength    int      `json:"context_length"`     // OpenRouter
		ContextWindow    int      `json:"context_window"`     // Groq
		MaxContextLength int      `json:"max_context_length"` // Mistral
		Meta             struct {
			Context int `json:"n_ctx"` // llama.cpp
		} `json:"meta"`
	} `json:"data"`
}

func (l *modelList) report(name string) WindowReport {
	for _, m := range l.Data {
		switch {
		case m.ID != name && !slices.Contains(m.Aliases, name):
		case m.Meta.Context > 0:
			return WindowReport{m.Meta.Context, LlamaCpp}
		case m.MaxModelLen > 0:
			return WindowReport{m.MaxModelLen, VLLM}
		default:
			return WindowReport{Tokens: cmp.Or(m.MaxInputTokens, m.ContextLength, m.ContextWindow, m.MaxContextLength)}
		}
	}
	return WindowReport{}
}

// ollamaRunning lists the loaded models. Ollama's other pages give the window that a model was trained with, which is far larger.
type ollamaRunning struct {
	Models []struct {
		Name          string `json:"name"`
		ContextLength int    `json:"context_length"`
	} `json:"models"`
}

func (p *ollamaRunning) report(name string) WindowReport {
	if p.Models == nil {
		return WindowReport{}
	}
	for _, m := range p.Models {
		if strings.EqualFold(m.Name, name) || strings.EqualFold(m.Name, name+":latest") {
			return WindowReport{m.ContextLength, Ollama}
		}
	}
	return WindowReport{Server: Ollama}
}

type lmStudioModels struct {
	Models []struct {
		Key       string `json:"key"`
		Instances []struct {
			ID     string `json:"id"`
			Config struct {
				ContextLength int `json:"context_length"`
			} `json:"config"`
		} `json:"loaded_instances"`
	} `json:"models"`
}

func (p *lmStudioModels) report(name string) (report WindowReport) {
	for _, m := range p.Models {
		if m.Key == name {
			report.Server = LMStudio
		}
		for _, instance := range m.Instances {
			if instance.ID == name {
				return WindowReport{instance.Config.ContextLength, LMStudio}
			} else if m.Key == name {
				report.Tokens = instance.Config.ContextLength
			}
		}
	}
	return report
}

// llamaProps gives the window of one slot. With a single model, llama.cpp answers to any name.
type llamaProps struct {
	Settings *struct {
		Context int `json:"n_ctx"`
	} `json:"default_generation_settings"`
}

func (p *llamaProps) report(string) WindowReport {
	if p.Settings == nil {
		return WindowReport{}
	}
	return WindowReport{p.Settings.Context, LlamaCpp}
}

// ConfiguresWindow reports whether the user has given a model's window.
func (c *Catalog) ConfiguresWindow(name string) bool {
	return c.models[name].ContextWindow > 0 || c.models[Every].ContextWindow > 0
}

// HasBuiltInFacts reports whether a model is of a family that we know.
func HasBuiltInFacts(name string) bool { return !reflect.DeepEqual(builtIn(name), builtIn("")) }
