package scripted

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

type responses struct{}

type responsesItem struct {
	Type             string         `json:"type"`
	ID               string         `json:"id"`
	Status           string         `json:"status"`
	Role             string         `json:"role"`
	Content          jsontext.Value `json:"content"`
	Summary          jsontext.Value `json:"summary"`
	EncryptedContent string         `json:"encrypted_content"`
	CallID           string         `json:"call_id"`
	Name             string         `json:"name"`
	Arguments        string         `json:"arguments"`
	Input            string         `json:"input"`
	Output           jsontext.Value `json:"output"`
}

func (responses) parse(req *Request, s *Server) error {
	var body struct {
		Model        string `json:"model"`
		Instructions string `json:"instructions"`
		Tools        []struct {
			Type string `json:"type"`
			function
		} `json:"tools"`
		Input     []responsesItem `json:"input"`
		Reasoning struct {
			Effort string `json:"effort"`
		} `json:"reasoning"`
		Text struct {
			Format struct {
				Schema jsontext.Value `json:"schema"`
			} `json:"format"`
		} `json:"text"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model, req.Effort, req.Instructions, req.OutputSchema = body.Model, body.Reasoning.Effort, body.Instructions, body.Text.Format.Schema
	for _, t := range body.Tools {
		if t.Type == "web_search" || t.Type == "tool_search" { // the provider's own, which Codex asks for
			continue
		}
		req.Tools = append(req.Tools, model.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters, Freeform: t.Type == "custom"})
	}
	for i, item := range body.Input {
		e, err := item.entry()
		switch {
		case err != nil:
			return fmt.Errorf("input[%d]: %w", i, err)
		case len(e.CallID) > 64:
			return fmt.Errorf("input[%d]: call_id is too long", i)
		case e.Kind == model.Reasoning && item.EncryptedContent != s.seal(req, e.Text):
			return fmt.Errorf("input[%d]: this reasoning is not this model's", i)
		}
		req.add(e)
	}
	return nil
}

func (item responsesItem) entry() (model.Entry, error) {
	freeform := strings.HasPrefix(item.Type, "custom_")
	switch item.Type + " " + item.Role {
	case "message user", "message developer":
		return withContent(model.Entry{Kind: model.User}, item.Content, "input_text", "input_image")
	case "message assistant":
		if err := checkOwnMessage(item.ID, item.Status, item.Content); err != nil {
			return model.Entry{}, err
		}
		return withContent(model.Entry{Kind: model.Assistant}, item.Content, "output_text", "")
	case "reasoning ":
		if item.Summary.Kind() != '[' {
			return model.Entry{}, errors.New("summary is required")
		}
		return withContent(model.Entry{Kind: model.Reasoning}, item.Summary, "summary_text", "")
	case "function_call ", "custom_tool_call ":
		return model.Entry{Kind: model.Call, CallID: item.CallID, Name: item.Name, Text: cmp.Or(item.Arguments, item.Input), Freeform: freeform}, nil
	case "function_call_output ", "custom_tool_call_output ":
		if len(item.Output) == 0 {
			return model.Entry{}, errors.New("output is required")
		}
		return withContent(model.Entry{Kind: model.Result, CallID: item.CallID, Freeform: freeform}, item.Output, "input_text", "input_image")
	}
	return model.Entry{}, fmt.Errorf("unknown type %q or role %q", item.Type, item.Role)
}

func (responses) stream(out *eventWriter, reply Reply, seal string) func() {
	var output []object
	item := func(fields object, deltaType string, deltas []string) {
		id := fmt.Sprintf("item_%d", len(output))
		out.send(object{"type": "response.output_item.added", "output_index": len(output), "item": object{"id": id, "type": fields["type"]}})
		for _, delta := range deltas {
			out.send(object{"type": "response." + deltaType + ".delta", "item_id": id, "output_index": len(output), "delta": delta})
		}
		fields["id"] = id
		out.send(object{"type": "response.output_item.done", "output_index": len(output), "item": fields})
		output = append(output, fields)
	}

	out.send(object{"type": "response.created", "response": object{"status": "in_progress", "error": nil}})
	if len(reply.Reasoning) > 0 {
		summary := []object{{"type": "summary_text", "text": strings.Join(reply.Reasoning, "")}}
		item(object{"type": "reasoning", "summary": summary, "encrypted_content": seal}, "reasoning_summary_text", reply.Reasoning)
	}
	citations := []object{}
	for _, source := range reply.Sources {
		item(object{"type": "web_search_call", "status": "completed", "action": object{"type": "open_page", "url": source.URL}}, "", nil)
		citations = append(citations, object{"type": "url_citation", "title": source.Title, "url": source.URL, "start_index": 0, "end_index": 1})
	}
	if len(reply.Text) > 0 {
		content := []object{{"type": "output_text", "text": strings.Join(reply.Text, ""), "annotations": citations}}
		item(object{"type": "message", "role": "assistant", "content": content}, "output_text", reply.Text)
	}
	for _, call := range reply.Calls {
		kind, member := "function_call", "arguments"
		if call.Freeform {
			kind, member = "custom_tool_call", "input"
		}
		item(object{"type": kind, "call_id": call.ID, "name": call.Name, member: call.Arguments}, kind+"_"+member, halves(call.Arguments))
	}

	return func() {
		status, details := "completed", any(nil)
		if reply.Truncated {
			status, details = "incomplete", object{"reason": "max_output_tokens"}
		}
		usage := object{
			"input_tokens": reply.Usage.Input, "output_tokens": reply.Usage.Output,
			"total_tokens":         reply.Usage.Input + reply.Usage.Output,
			"input_tokens_details": object{"cached_tokens": reply.Usage.CachedInput},
		}
		out.send(object{"type": "response." + status, "response": object{
			"id": "response", "status": status, "error": nil, "incomplete_details": details, "output": output, "usage": usage,
		}})
	}
}

func (responses) complaint(code, message string) object {
	return object{"type": "error", "error": object{"type": code, "code": code, "message": message, "param": nil}}
}
