package model

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type chatChunk struct {
	Error   any `json:"error"`
	Message any `json:"message"` // of an error that is not wrapped in that member
	Choices []struct {
		FinishReason string `json:"finish_reason"`
		Delta        struct {
			Content          chatText         `json:"content"`
			Refusal          string           `json:"refusal"`
			ReasoningContent string           `json:"reasoning_content"`
			Reasoning        string           `json:"reasoning"`
			ReasoningDetails []map[string]any `json:"reasoning_details"`
			ToolCalls        []callFragment   `json:"tool_calls"`
		} `json:"delta"`
	} `json:"choices"`
	Usage *chatUsage `json:"usage"`
	Groq  struct {
		Usage *chatUsage `json:"usage"`
		Error string     `json:"error"`
	} `json:"x_groq"`
}

// chatText is a delta's content: a string or, as from Mistral, a list of parts.
type chatText struct{ answer, thought string }

func (c *chatText) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '[' {
		return json.UnmarshalDecode(dec, &c.answer)
	}
	var parts []struct {
		Text     string   `json:"text"`
		Refusal  string   `json:"refusal"`
		Thinking chatText `json:"thinking"`
	}
	err := json.UnmarshalDecode(dec, &parts)
	var answer, thought strings.Builder
	for _, p := range parts {
		answer.WriteString(p.Text + p.Refusal)
		thought.WriteString(p.Thinking.answer)
	}
	c.answer, c.thought = answer.String(), thought.String()
	return err
}

type callFragment struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments any    `json:"arguments"` // a string or, wrongly, the object itself
	} `json:"function"`
	Extra any `json:"extra_content"`
}

// A chatReader assembles the one message of a stream.
type chatReader struct {
	into            *draft
	options         json.Options
	reasoning, text *part
	field           string
	details         []*reasoningDetail

	byIndex map[int]*part
	byID    map[string]*part
	latest  *part
}

// A reasoningDetail is one of OpenRouter's, whose text comes in fragments.
type reasoningDetail struct {
	members map[string]any
	text    strings.Builder
}

func (chatFormat) reader(into *draft) func([]byte) error {
	r := &chatReader{into: into, options: lenient(), byIndex: map[int]*part{}, byID: map[string]*part{}}
	r.reasoning, r.text = into.add(Entry{Kind: Reasoning}), into.add(Entry{Kind: Assistant})
	r.reasoning.seal = r.sealReasoning
	return r.take
}

func (r *chatReader) take(data []byte) error {
	if string(bytes.TrimSpace(data)) == "[DONE]" {
		// A gateway sends this after an upstream that broke off, too.
		if !r.into.whole && r.into.Usage.Output == 0 {
			return errors.New("the stream ended with neither a finish_reason nor a count of tokens")
		}
		r.into.over = true
		return nil
	}
	var chunk chatChunk
	if err := json.Unmarshal(data, &chunk, r.options); err != nil {
		return err
	}
	if chunk.Error != nil || chunk.Message != nil && chunk.Choices == nil {
		return streamFault(data)
	}
	if chunk.Groq.Error != "" {
		return stoppedEarly(chunk.Groq.Error)
	}
	if u := cmp.Or(chunk.Usage, chunk.Groq.Usage); u != nil {
		r.into.Usage = u.neutral()
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	choice := &chunk.Choices[0]
	if choice.Delta.ReasoningContent != "" {
		r.field = "reasoning_content"
	} else if choice.Delta.Reasoning != "" {
		r.field = "reasoning"
	}
	r.into.extend(r.reasoning, cmp.Or(choice.Delta.ReasoningContent, choice.Delta.Reasoning, choice.Delta.Content.thought))
	r.into.extend(r.text, choice.Delta.Content.answer+choice.Delta.Refusal)
	for _, detail := range choice.Delta.ReasoningDetails {
		r.addDetail(detail)
	}
	for _, fragment := range choice.Delta.ToolCalls {
		r.addFragment(fragment)
	}
	return r.stop(choice.FinishReason)
}

// stop takes a reply for whole only if its reason is known to mean that. Whether there
// are calls is judged by the content: servers get "stop" and "tool_calls" wrong.
func (r *chatReader) stop(reason string) error {
	kind, _, _ := strings.Cut(reason, ":") // Gemini adds a detail
	switch strings.ToLower(kind) {
	case "":
		return nil
	case "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete":
	case "tool_calls", "tool_call", "tool_use", "function_call":
		r.into.ForCalls = true
	case "length", "max_tokens", "model_length":
		r.into.Truncated = true
	case "content_filter", "refusal", "safety", "sensitive":
		return filtered()
	case "error":
		return &fault{message: "the reply failed, and no reason was given", transient: true}
	default:
		f := &fault{code: reason, message: "the reply stopped early, with the reason " + strconv.Quote(reason)}
		f.transient = !f.contextFull()
		return f
	}
	r.into.whole = true
	return nil
}

// addFragment copes with an index that is absent or reused, and an id that is
// absent or changes: what marks a further call is a name that cannot be a repeat.
func (r *chatReader) addFragment(f callFragment) {
	arguments, isText := f.Function.Arguments.(string)
	if !isText && f.Function.Arguments != nil {
		arguments = string(opaque(f.Function.Arguments))
	}
	call := cmp.Or(r.byID[f.ID], r.latest)
	if f.Index != nil && (r.byIndex[*f.Index] != nil || f.Function.Name != "") {
		call = r.byIndex[*f.Index]
		if known := r.byID[f.ID]; call != nil && known != nil && call.CallID != f.ID {
			call = known
		}
	}
	if call == nil || startsAnother(call, f, arguments) {
		call = r.into.add(Entry{Kind: Call, CallID: f.ID})
	}
	call.Name = cmp.Or(call.Name, f.Function.Name)
	call.text.WriteString(arguments)
	if f.Extra != nil {
		call.Opaque = opaque(f.Extra)
	}
	r.latest = call
	if f.Index != nil {
		r.byIndex[*f.Index] = call
	}
	if f.ID != "" {
		r.byID[f.ID] = call
	}
}

func startsAnother(call *part, f callFragment, arguments string) bool {
	if f.Function.Name == "" || call.Name == "" {
		return false
	}
	if f.Function.Name != call.Name || f.Index == nil && f.ID != "" && f.ID != call.CallID {
		return true
	}
	sofar := strings.TrimSpace(call.text.String())
	repeat := arguments == "" && (f.ID == "" || f.ID == call.CallID)
	return !repeat && strings.HasSuffix(sofar, "}") && jsontext.Value(sofar).IsValid()
}

// addDetail merges a fragment into the detail before it, unless either is encrypted.
func (r *chatReader) addDetail(fragment map[string]any) {
	member := textMember(fragment)
	if n := len(r.details); n == 0 || member == "" || textMember(r.details[n-1].members) != member ||
		!slices.Equal(opaque(r.details[n-1].members["index"]), opaque(fragment["index"])) {
		r.details = append(r.details, &reasoningDetail{members: map[string]any{}})
	}
	detail := r.details[len(r.details)-1]
	for name, value := range fragment {
		if text, ok := value.(string); ok && name == member {
			detail.text.WriteString(text)
		} else if value != nil && value != "" {
			detail.members[name] = value
		}
	}
}

func textMember(detail map[string]any) string {
	switch detail["type"] {
	case "reasoning.text":
		return "text"
	case "reasoning.summary":
		return "summary"
	}
	return ""
}

func (r *chatReader) sealReasoning(e *Entry) {
	kept := chatReasoning{Field: r.field}
	for _, detail := range r.details {
		if member := textMember(detail.members); member != "" {
			detail.members[member] = detail.text.String()
		}
		kept.Details = append(kept.Details, opaque(detail.members))
	}
	if kept.Field != "" || len(kept.Details) > 0 {
		e.Opaque = opaque(kept)
	}
}
