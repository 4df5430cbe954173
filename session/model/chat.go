package model

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// chatFormat is Chat Completions, as far as its many servers agree on it.
type chatFormat struct{}

type chatRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Tools               []chatTool `json:"tools,omitempty"`
	MaxTokens           int        `json:"max_tokens,omitzero"`
	MaxCompletionTokens int        `json:"max_completion_tokens,omitzero"`
	ReasoningEffort     string     `json:"reasoning_effort,omitzero"`
	ResponseFormat      struct {
		Type   string      `json:"type"`
		Schema namedSchema `json:"json_schema"`
	} `json:"response_format,omitzero"`
	Messages []chatMessage `json:"messages"`
}

type chatTool struct {
	Type     string       `json:"type"`
	Function chatFunction `json:"function"`
}

type chatFunction struct {
	Name        string         `json:"name"`
	Description string         `json:"description,omitzero"`
	Parameters  jsontext.Value `json:"parameters,omitzero"`
	Arguments   string         `json:"arguments,omitzero"`
}

type chatMessage struct {
	Role       string     `json:"role"`
	Content    any        `json:"content"` // a string, or parts
	ToolCalls  []chatCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitzero"`

	ReasoningContent *string          `json:"reasoning_content,omitzero"`
	Reasoning        string           `json:"reasoning,omitzero"`
	ReasoningDetails []jsontext.Value `json:"reasoning_details,omitempty"`
}

type chatCall struct {
	ID       string         `json:"id"`
	Type     string         `json:"type"`
	Function chatFunction   `json:"function"`
	Extra    jsontext.Value `json:"extra_content,omitzero"` // Gemini's thought signature
}

type chatPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitzero"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
}

// chatReasoning is the provider state of a Reasoning entry.
type chatReasoning struct {
	Field   string           `json:"field,omitzero"` // that its text came in
	Details []jsontext.Value `json:"details,omitempty"`
}

func (chatFormat) path() string { return "chat/completions" }

func (chatFormat) authorize(header http.Header, key string) { bearer(header, key) }

func (chatFormat) envelope(req *Request, d dialect) any {
	out := &chatRequest{Model: req.Model.Name, Stream: true, MaxTokens: req.Model.MaxOutputTokens, ReasoningEffort: req.Effort}
	out.StreamOptions.IncludeUsage = true
	if d.noMaxTokens {
		out.MaxTokens, out.MaxCompletionTokens = 0, out.MaxTokens
	}
	for _, t := range req.Tools {
		out.Tools = append(out.Tools, chatTool{"function", chatFunction{Name: t.Name, Description: t.Description, Parameters: t.schema()}})
	}
	// Local servers enforce a schema with a grammar, which leaves no way to call a tool.
	native := len(req.OutputSchema) > 0 && len(req.Tools) == 0 && !d.noNativeSchema
	if native {
		out.ResponseFormat.Type = "json_schema"
		out.ResponseFormat.Schema = namedSchema{Name: "answer", Strict: true, Schema: req.OutputSchema}
	}
	if instructions := req.instructions(native); instructions != "" {
		out.Messages = []chatMessage{{Role: "system", Content: instructions}}
	}
	return out
}

// prompt joins all that the user says into one message, as chat templates that
// insist on alternating roles need. Only that message can carry a tool's images.
func (chatFormat) prompt(results, said []*Entry) (messages []any) {
	var texts []string
	var images []Image
	for _, e := range results {
		messages = append(messages, &chatMessage{Role: "tool", ToolCallID: chatCallID(e), Content: e.output()})
		if len(e.Images) > 0 {
			texts = append(texts, "The image from the call "+chatCallID(e)+" is attached.")
			images = append(images, e.Images...)
		}
	}
	for _, e := range said {
		if !blank(e.Text) {
			texts = append(texts, e.Text)
		}
		images = append(images, e.Images...)
	}
	if len(texts)+len(images) > 0 {
		messages = append(messages, &chatMessage{Role: "user", Content: chatContent(strings.Join(texts, "\n\n"), images)})
	}
	return messages
}

func chatContent(text string, images []Image) any {
	if len(images) == 0 {
		return text
	}
	var parts []chatPart
	if text != "" {
		parts = append(parts, chatPart{Type: "text", Text: text})
	}
	for _, image := range images {
		part := chatPart{Type: "image_url"}
		part.ImageURL.URL = image.dataURL()
		parts = append(parts, part)
	}
	return parts
}

func (chatFormat) reply(run []*Entry, d dialect) []any {
	message := &chatMessage{Role: "assistant"}
	var texts []string
	var reasoning string
	for _, e := range run {
		switch e.Kind {
		case Reasoning:
			reasoning += e.Text
			message.ReasoningDetails = append(message.ReasoningDetails, state[chatReasoning](e).Details...)
		case Assistant:
			texts = append(texts, e.Text)
		default:
			call := chatCall{ID: chatCallID(e), Type: "function", Function: chatFunction{Name: e.Name, Arguments: string(e.arguments())}}
			if d.owns(e) {
				call.Extra = e.Opaque
			}
			message.ToolCalls = append(message.ToolCalls, call)
		}
	}
	if len(texts) > 0 {
		message.Content = strings.Join(texts, "\n\n")
	}
	switch {
	case d.reasoningField == "reasoning_content": // required on every message, even if empty
		message.ReasoningContent = &reasoning
	case len(message.ReasoningDetails) == 0:
		message.Reasoning = reasoning
	}
	return []any{message}
}

func chatCallID(e *Entry) string { return fitID(e.CallID, len(e.CallID) <= 40) }

// learnReasoningField reports whether entries are the first to show where the server wants reasoning.
func (d *dialect) learnReasoningField(entries []*Entry) bool {
	for _, e := range entries {
		if d.reasoningField == "" && e.Kind == Reasoning && d.owns(e) {
			if d.reasoningField = state[chatReasoning](e).Field; d.reasoningField != "" {
				return true
			}
		}
	}
	return false
}
