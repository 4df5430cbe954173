package model

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// responsesFormat is OpenAI's Responses API, with nothing stored on the server.
type responsesFormat struct{}

type responsesRequest struct {
	Model           string       `json:"model"`
	Stream          bool         `json:"stream"`
	Store           bool         `json:"store"`
	Instructions    string       `json:"instructions,omitzero"`
	Tools           []any        `json:"tools,omitempty"`
	MaxOutputTokens int          `json:"max_output_tokens,omitzero"`
	PromptCacheKey  string       `json:"prompt_cache_key,omitzero"`
	CacheControl    cacheControl `json:"cache_control,omitzero"`
	Include         []string     `json:"include,omitempty"`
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
	Parameters  jsontext.Value `json:"parameters,omitzero"`
	Strict      *bool          `json:"strict,omitzero"`
}

type responsesSearch struct {
	Type string `json:"type"`
	Live bool   `json:"external_web_access"`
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

	Status           string          `json:"status,omitzero"`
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

	Annotations []any `json:"annotations,omitzero"`
}

// A plainMessage is the form for words that this server did not write, since its own need their id.
type plainMessage struct {
	Type    string `json:"type"`
	Role    string `json:"role"`
	Phase   string `json:"phase,omitzero"`
	Content string `json:"content"`
}

func (responsesFormat) path() string { return "responses" }

func (responsesFormat) authorize(header http.Header, key string) { bearer(header, key) }

func (responsesFormat) announce(http.Header, dialect) {}

func (responsesFormat) envelope(req *Request, d dialect) any {
	out := &responsesRequest{
		Model: req.Model.Name, Stream: true, Instructions: req.instructions(!d.has(noNativeSchema)),
		MaxOutputTokens: req.Model.MaxOutputTokens, PromptCacheKey: req.CacheKey, CacheControl: d.gatewayCache(),
	}
	for _, t := range req.Tools {
		tool := responsesTool{Type: "custom", Name: t.Name, Description: t.Description}
		if !t.Freeform || !d.sendsFreeform() {
			tool.Type, tool.Parameters, tool.Strict = "function", t.schema(), new(false)
		}
		out.Tools = append(out.Tools, tool)
	}
	if req.Search != NoSearch {
		out.Tools = append(out.Tools, responsesSearch{"web_search", req.Search == LiveSearch})
	}
	out.Reasoning.Effort = req.Effort
	if req.reasons() {
		out.Include = []string{"reasoning.encrypted_content"}
		if !d.has(noSummaries) {
			out.Reasoning.Summary = "auto"
		}
	}
	if len(req.OutputSchema) > 0 && !d.has(noNativeSchema) {
		out.Text.Format = namedSchema{Type: "json_schema", Name: "answer", Strict: true, Schema: req.OutputSchema}
	}
	return out
}

func (responsesFormat) prompt(results, said []*Entry, d dialect) (items []any) {
	for _, e := range results {
		item := &responsesItem{Type: "function_call_output", CallID: responsesCallID(e), Output: e.output()}
		if e.Freeform && d.sendsFreeform() {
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
			items = append(items, responsesMessage(e, d))
		case e.Freeform && d.sendsFreeform():
			items = append(items, &responsesItem{Type: "custom_tool_call", CallID: responsesCallID(e), Name: e.Name, Input: &e.Text})
		default:
			items = append(items, &responsesItem{Type: "function_call", CallID: responsesCallID(e), Name: e.Name, Arguments: string(e.arguments())})
		}
	}
	return items
}

func responsesMessage(e *Entry, d dialect) any {
	var own responsesItem
	if d.owns(e) {
		own = state[responsesItem](e)
	}
	if own.ID == "" {
		return &plainMessage{Type: "message", Role: "assistant", Phase: own.Phase, Content: e.Text}
	}
	own.Role, own.Status = "assistant", cmp.Or(own.Status, "completed")
	own.Content = []responsesPart{{Type: "output_text", Text: &e.Text, Annotations: []any{}}}
	return &own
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
	noteResponsesSearch(into, item)
	var e Entry
	switch item.Type {
	case "message":
		e = Entry{Kind: Assistant, Text: joinParts(item.Content, "")}
		// An id ties the message to the reasoning before it, which must then go back too.
		if slices.ContainsFunc(into.parts, func(p *part) bool { return p.Kind == Reasoning && p.Opaque == nil }) {
			item.ID = ""
		}
		if item.ID != "" || item.Phase != "" {
			e.Opaque = opaque(responsesItem{Type: item.Type, ID: item.ID, Status: item.Status, Phase: item.Phase})
		}
	case "reasoning":
		e = Entry{Kind: Reasoning, Text: cmp.Or(joinParts(item.Summary, "\n\n"), joinParts(item.Content, ""))}
		// With neither, the item is only a reference to what the server did not store.
		if item.EncryptedContent != "" || len(item.Content) > 0 {
			item.Status = ""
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
		Status            string           `json:"status"`
		Output            []jsontext.Value `json:"output"`
		Error             any              `json:"error"`
		IncompleteDetails struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
		Usage responsesUsage `json:"usage"`
	}
	if err := json.Unmarshal(event.Response, &response, lenient()); err != nil {
		return err
	}
	into.Usage = response.Usage.neutral()
	switch reason := response.IncompleteDetails.Reason; {
	case response.Error != nil:
		return streamFault(event.Response)
	case event.Type == "response.failed", response.Status == "failed", response.Status == "cancelled":
		return &fault{message: "the reply failed, and no reason was given", transient: true}
	case reason == "content_filter":
		return filtered()
	case reason != "" && reason != "max_output_tokens" && reason != "max_tokens":
		return stoppedEarly(reason)
	}
	if len(into.parts) == 0 { // some servers send their items only here
		for _, item := range response.Output {
			if err := addResponsesItem(into, item); err != nil {
				return err
			}
		}
	}
	into.Truncated = event.Type == "response.incomplete" || response.Status == "incomplete" || response.IncompleteDetails.Reason != ""
	into.over = true
	return nil
}
