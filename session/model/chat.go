package model

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// chatFormat is Chat Completions, as far as its many servers agree on it.
type chatFormat struct{}

const (
	// bridge stands between a tool's message and the user's, where roles must alternate.
	// The user's words stay out of the tool's message, where a model should not obey them.
	bridge = "I have the results."
	// foreignSignature is what Gemini takes for a call that it did not sign.
	foreignSignature = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

type chatRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options,omitzero"`
	PromptCacheKey      string       `json:"prompt_cache_key,omitzero"`
	CacheControl        cacheControl `json:"cache_control,omitzero"`
	Tools               []chatTool   `json:"tools,omitempty"`
	MaxTokens           int          `json:"max_tokens,omitzero"`
	MaxCompletionTokens int          `json:"max_completion_tokens,omitzero"`
	ReasoningEffort     string       `json:"reasoning_effort,omitzero"`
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

func (chatFormat) announce(http.Header, dialect) {}

func (chatFormat) envelope(req *Request, d dialect) any {
	out := &chatRequest{Model: req.Model.Name, Stream: true, MaxTokens: req.Model.MaxOutputTokens, ReasoningEffort: req.Effort}
	out.StreamOptions.IncludeUsage, out.CacheControl = !d.has(noStreamOptions), d.gatewayCache()
	if d.has(takesCacheKey) {
		out.PromptCacheKey = req.CacheKey
	}
	if d.has(noMaxTokens) {
		out.MaxTokens, out.MaxCompletionTokens = 0, out.MaxTokens
	}
	for _, t := range req.Tools {
		out.Tools = append(out.Tools, chatTool{"function", chatFunction{Name: t.Name, Description: t.Description, Parameters: t.schema()}})
	}
	// Local servers enforce a schema with a grammar, which leaves no way to call a tool.
	native := len(req.OutputSchema) > 0 && len(req.Tools) == 0 && !d.has(noNativeSchema)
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
func (f chatFormat) prompt(results, said []*Entry, d dialect) (messages []any) {
	var texts []string
	var images []Image
	for _, e := range results {
		messages = append(messages, &chatMessage{Role: "tool", ToolCallID: d.chatCallID(e), Content: e.output()})
		if len(e.Images) > 0 {
			texts = append(texts, "The image from the call "+d.chatCallID(e)+" is attached.")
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
		if len(results) > 0 && d.has(strictRoles) {
			messages = append(messages, f.reply([]*Entry{{Kind: Assistant, Text: bridge}}, d)...)
		}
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
			call := chatCall{ID: d.chatCallID(e), Type: "function", Function: chatFunction{Name: e.Name, Arguments: string(e.arguments())}}
			if d.owns(e) {
				call.Extra = e.Opaque
			} else if d.has(signedCalls) && len(message.ToolCalls) == 0 {
				call.Extra = jsontext.Value(foreignSignature)
			}
			message.ToolCalls = append(message.ToolCalls, call)
		}
	}
	if len(texts) > 0 {
		message.Content = strings.Join(texts, "\n\n")
	}
	switch {
	case d.has(noReasoning):
		message.ReasoningDetails = nil
	case d.has(reasoningContent):
		message.ReasoningContent = &reasoning
	case len(message.ReasoningDetails) == 0:
		message.Reasoning = reasoning
	}
	return []any{message}
}

func (d dialect) chatCallID(e *Entry) string {
	const short = 9
	if id := e.CallID; d.has(shortCallIDs) && (len(id) != short || !plainName(id) || strings.ContainsAny(id, "_-")) {
		return digest(id)[:short]
	}
	return fitID(e.CallID, len(e.CallID) <= 40)
}

// learnReasoningContent reports whether entries are the first to show that the server has that quirk.
func (d *dialect) learnReasoningContent(entries []*Entry) bool {
	for _, e := range entries {
		if !d.has(reasoningContent) && e.Kind == Reasoning && d.owns(e) && state[chatReasoning](e).Field == "reasoning_content" {
			d.quirks |= reasoningContent
			return true
		}
	}
	return false
}
