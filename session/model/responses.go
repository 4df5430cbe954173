package model

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/thread"
)

// responsesFormat is OpenAI's Responses API, with nothing stored on the server.
type responsesFormat struct{}

type responsesRequest struct {
	Model           string          `json:"model"`
	Stream          bool            `json:"stream"`
	Store           bool            `json:"store"`
	Instructions    string          `json:"instructions,omitzero"`
	Tools           []responsesTool `json:"tools,omitempty"`
	MaxOutputTokens int             `json:"max_output_tokens,omitzero"`
	PromptCacheKey  string          `json:"prompt_cache_key,omitzero"`
	Include         []string        `json:"include,omitempty"`
	Reasoning       struct {
		Effort  string `json:"effort,omitzero"`
		Summary string `json:"summary,omitzero"`
	} `json:"reasoning,omitzero"`
	Text struct {
		Format namedSchema `json:"format"`
	} `json:"text,omitzero"`
	Input []any `json:"input"`
}

type responsesTool struct {
	Type        string         `json:"type"`
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  jsontext.Value `json:"parameters"`
	Strict      bool           `json:"strict"`
}

type namedSchema struct {
	Type   string         `json:"type,omitzero"`
	Name   string         `json:"name"`
	Strict bool           `json:"strict"`
	Schema jsontext.Value `json:"schema"`
}

// A responsesItem is any item of the input or the output.
type responsesItem struct {
	Type string `json:"type"`
	ID   string `json:"id,omitzero"`

	Role             string          `json:"role,omitzero"`
	Phase            string          `json:"phase,omitzero"`
	Content          []responsesPart `json:"content,omitempty"`
	Summary          []responsesPart `json:"summary,omitzero"`
	EncryptedContent string          `json:"encrypted_content,omitzero"`

	CallID    string  `json:"call_id,omitzero"`
	Name      string  `json:"name,omitzero"`
	Arguments string  `json:"arguments,omitzero"`
	Input     *string `json:"input,omitzero"`
	Output    any     `json:"output,omitzero"` // a string, or parts
}

type responsesPart struct {
	Type     string  `json:"type"`
	Text     *string `json:"text,omitzero"`
	Refusal  string  `json:"refusal,omitzero"`
	ImageURL string  `json:"image_url,omitzero"`
	Detail   string  `json:"detail,omitzero"`
}

func (responsesFormat) path() string { return "responses" }

func (responsesFormat) authorize(header http.Header, key string) { bearer(header, key) }

func (responsesFormat) envelope(req *Request, d dialect) any {
	out := &responsesRequest{
		Model: req.Model.Name, Stream: true, Instructions: req.instructions(!d.noNativeSchema),
		MaxOutputTokens: req.Model.MaxOutputTokens, PromptCacheKey: req.CacheKey,
	}
	for _, t := range req.Tools {
		out.Tools = append(out.Tools, responsesTool{Type: "function", Name: t.Name, Description: t.Description, Parameters: t.schema()})
	}
	out.Reasoning.Effort = req.Effort
	if req.reasons() {
		out.Include = []string{"reasoning.encrypted_content"}
		if !d.noSummaries {
			out.Reasoning.Summary = "auto"
		}
	}
	if len(req.OutputSchema) > 0 && !d.noNativeSchema {
		out.Text.Format = namedSchema{Type: "json_schema", Name: "answer", Strict: true, Schema: req.OutputSchema}
	}
	return out
}

func (responsesFormat) prompt(results, said []*Entry) (items []any) {
	for _, e := range results {
		item := &responsesItem{Type: "function_call_output", CallID: responsesCallID(e), Output: e.output()}
		if e.Freeform {
			item.Type = "custom_tool_call_output"
		}
		if len(e.Images) > 0 {
			item.Output = responsesInput(e)
		}
		items = append(items, item)
	}
	for _, e := range said {
		items = append(items, &responsesItem{Type: "message", Role: "user", Content: responsesInput(e)})
	}
	return items
}

func responsesInput(e *Entry) (parts []responsesPart) {
	if !blank(e.Text) {
		parts = append(parts, responsesPart{Type: "input_text", Text: &e.Text})
	}
	for _, image := range e.Images {
		parts = append(parts, responsesPart{Type: "input_image", ImageURL: image.dataURL(), Detail: "auto"})
	}
	return parts
}

func (responsesFormat) reply(run []*Entry, d dialect) (items []any) {
	for _, e := range run {
		switch {
		case e.Kind == Reasoning:
			items = append(items, e.Opaque)
		case e.Kind == Assistant:
			item := &responsesItem{Type: "message", Role: "assistant", Content: []responsesPart{{Type: "output_text", Text: &e.Text}}}
			if d.owns(e) {
				item.Phase = state[responsesItem](e).Phase
			}
			items = append(items, item)
		case e.Freeform:
			items = append(items, &responsesItem{Type: "custom_tool_call", CallID: responsesCallID(e), Name: e.Name, Input: &e.Text})
		default:
			items = append(items, &responsesItem{Type: "function_call", CallID: responsesCallID(e), Name: e.Name, Arguments: string(e.arguments())})
		}
	}
	return items
}

func responsesCallID(e *Entry) string { return fitID(e.CallID, len(e.CallID) <= 64) }

// A responsesEvent leaves undecoded what an unknown event might use otherwise.
type responsesEvent struct {
	Type         string         `json:"type"`
	Delta        any            `json:"delta"`
	SummaryIndex int            `json:"summary_index"`
	Item         jsontext.Value `json:"item"`
	Response     jsontext.Value `json:"response"`
	Error        any            `json:"error"`
}

func (responsesFormat) reader(into *draft) func([]byte) error {
	var event responsesEvent
	options := lenient()
	return func(data []byte) error {
		event = responsesEvent{}
		if err := json.Unmarshal(data, &event, options); err != nil {
			return err
		}
		delta, _ := event.Delta.(string)
		switch event.Type {
		case "response.output_text.delta", "response.refusal.delta":
			into.show(Assistant, delta)
		case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
			into.show(Reasoning, delta)
		case "response.reasoning_summary_part.added":
			if event.SummaryIndex > 0 {
				into.show(Reasoning, "\n\n")
			}
		case "response.output_item.done":
			return addResponsesItem(into, event.Item)
		case "response.completed", "response.incomplete", "response.failed":
			return endResponse(into, event)
		default:
			if event.Type == "error" || event.Error != nil {
				return streamFault(data)
			}
		}
		return nil
	}
}

func addResponsesItem(into *draft, data jsontext.Value) error {
	var item responsesItem
	err := json.Unmarshal(data, &item, lenient())
	var e Entry
	switch item.Type {
	case "message":
		e = Entry{Kind: Assistant, Text: joinParts(item.Content, "")}
		if item.Phase != "" {
			e.Opaque = opaque(responsesItem{Type: item.Type, Phase: item.Phase})
		}
	case "reasoning":
		e = Entry{Kind: Reasoning, Text: cmp.Or(joinParts(item.Summary, "\n\n"), joinParts(item.Content, ""))}
		// With neither, the item is only a reference to what the server did not store.
		if item.EncryptedContent != "" || len(item.Content) > 0 {
			item.Summary = append([]responsesPart{}, item.Summary...) // required, even if empty
			e.Opaque = opaque(item)
		}
	case "function_call":
		e = Entry{Kind: Call, CallID: item.CallID, Name: item.Name, Text: item.Arguments}
	case "custom_tool_call":
		e = Entry{Kind: Call, CallID: item.CallID, Name: item.Name, Text: *cmp.Or(item.Input, new("")), Freeform: true}
	case "":
		return err
	default:
		return nil
	}
	into.add(e)
	return err
}

func joinParts(parts []responsesPart, separator string) string {
	texts := make([]string, len(parts))
	for i, p := range parts {
		texts[i] = *cmp.Or(p.Text, &p.Refusal)
	}
	return strings.Join(texts, separator)
}

func endResponse(into *draft, event responsesEvent) error {
	var response struct {
		Output            []jsontext.Value `json:"output"`
		Error             any              `json:"error"`
		IncompleteDetails struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
		Usage struct {
			Input   int `json:"input_tokens"`
			Output  int `json:"output_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"input_tokens_details"`
		} `json:"usage"`
	}
	if err := json.Unmarshal(event.Response, &response, lenient()); err != nil {
		return err
	}
	switch {
	case response.Error != nil:
		return streamFault(event.Response)
	case event.Type == "response.failed":
		return &fault{message: "the reply failed, and no reason was given", transient: true}
	case response.IncompleteDetails.Reason == "content_filter":
		return filtered()
	}
	if len(into.parts) == 0 { // some servers send their items only here
		for _, item := range response.Output {
			if err := addResponsesItem(into, item); err != nil {
				return err
			}
		}
	}
	into.Usage = thread.Usage{Input: response.Usage.Input, CachedInput: response.Usage.Details.Cached, Output: response.Usage.Output}
	into.Truncated = event.Type == "response.incomplete" || response.IncompleteDetails.Reason != ""
	into.over = true
	return nil
}
