package scripted

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

type anthropic struct{}

type anthropicBlock struct {
	contentPart
	Thinking  string         `json:"thinking"`
	Signature string         `json:"signature"`
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	Input     jsontext.Value `json:"input"`
	ToolUseID string         `json:"tool_use_id"`
	IsError   bool           `json:"is_error"`
	Content   jsontext.Value `json:"content"`
}

func (anthropic) parse(req *Request, s *Server) error {
	var body struct {
		Model     string        `json:"model"`
		MaxTokens int           `json:"max_tokens"`
		System    []contentPart `json:"system"`
		Tools     []struct {
			Type string `json:"type"`
			function
		} `json:"tools"`
		Messages []struct {
			Role    string           `json:"role"`
			Content []anthropicBlock `json:"content"`
		} `json:"messages"`
		Thinking struct {
			BlockBinding struct {
				OnMismatch string `json:"prefix_mismatch_behavior"`
			} `json:"block_binding"`
		} `json:"thinking"`
		OutputConfig struct {
			Effort string `json:"effort"`
			Format struct {
				Schema jsontext.Value `json:"schema"`
			} `json:"format"`
		} `json:"output_config"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	if body.MaxTokens <= 0 || req.Header.Get("Anthropic-Version") == "" {
		return errors.New("max_tokens and the anthropic-version header are required")
	}
	req.dropsStaleThinking = body.Thinking.BlockBinding.OnMismatch == "drop_block"
	if req.dropsStaleThinking && !strings.Contains(req.Header.Get("Anthropic-Beta"), "thinking-binding-controls-") {
		return errors.New("block_binding needs its anthropic-beta header")
	}
	req.Model, req.Effort, req.OutputSchema = body.Model, body.OutputConfig.Effort, body.OutputConfig.Format.Schema
	for _, part := range body.System {
		req.Instructions += part.Text
	}
	for _, t := range body.Tools {
		if strings.HasPrefix(t.Type, "web_search_") { // the provider's own
			continue
		}
		req.Tools = append(req.Tools, model.Tool{Name: t.Name, Description: t.Description, Parameters: t.InputSchema})
	}
	for i, message := range body.Messages {
		if len(message.Content) == 0 {
			return fmt.Errorf("messages.%d is empty", i)
		}
		for _, block := range message.Content {
			if err := block.add(req, s, message.Role, message.Content[0].Type == "thinking"); err != nil {
				return fmt.Errorf("messages.%d: %w", i, err)
			}
		}
	}
	return nil
}

func (b anthropicBlock) add(req *Request, s *Server, role string, reasoned bool) error {
	switch role + " " + b.Type {
	case "user text":
		req.add(model.Entry{Kind: model.User, Text: b.Text})
	case "user image":
		if n := len(req.History); n == 0 || req.History[n-1].Kind != model.User {
			req.add(model.Entry{Kind: model.User})
		}
		image, err := b.image()
		last := &req.History[len(req.History)-1]
		last.Images = append(last.Images, image)
		return err
	case "user tool_result":
		e, err := withContent(model.Entry{Kind: model.Result, CallID: b.ToolUseID, Failed: b.IsError}, b.Content, "text", "image")
		if e.Failed && e.Text == "" {
			return errors.New("content cannot be empty if is_error is true")
		}
		req.add(e)
		return err
	case "assistant text":
		req.add(model.Entry{Kind: model.Assistant, Text: b.Text})
	case "assistant thinking":
		binding, ours := strings.CutPrefix(b.Signature, s.seal(req, b.Thinking))
		switch stale := binding != req.rules.binding(req); {
		case !ours:
			return errors.New("this thinking is not this model's")
		case stale && req.dropsStaleThinking:
			return nil
		case stale:
			return errors.New("this signature was made under other tools or instructions")
		}
		req.add(model.Entry{Kind: model.Reasoning, Text: b.Thinking})
	case "assistant tool_use":
		if !validName(b.ID) {
			return fmt.Errorf("the id %q does not match the pattern", b.ID)
		}
		if !reasoned && s.wrote(req, b.ID) {
			return fmt.Errorf("the thinking that led to %s must be passed back", b.ID)
		}
		req.add(model.Entry{Kind: model.Call, CallID: b.ID, Name: b.Name, Text: string(b.Input)})
	default:
		return fmt.Errorf("a %s message cannot hold a %q block", role, b.Type)
	}
	return nil
}

func (anthropic) stream(out *eventWriter, reply Reply, seal string) func() {
	index := 0
	block := func(start object, deltaType, member string, deltas []string) {
		out.send(object{"type": "content_block_start", "index": index, "content_block": start})
		for _, delta := range deltas {
			out.send(object{"type": "content_block_delta", "index": index, "delta": object{"type": deltaType, member: delta}})
		}
		if start["type"] == "thinking" {
			out.send(object{"type": "content_block_delta", "index": index, "delta": object{"type": "signature_delta", "signature": seal}})
		}
		out.send(object{"type": "content_block_stop", "index": index})
		index++
	}

	out.send(object{"type": "message_start", "message": object{"role": "assistant", "content": []object{}, "usage": object{
		"input_tokens": reply.Usage.Input - reply.Usage.CachedInput, "cache_read_input_tokens": reply.Usage.CachedInput, "output_tokens": 1,
	}}})
	out.send(object{"type": "ping"})
	if len(reply.Reasoning) > 0 {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", reply.Reasoning)
	}
	for i, source := range reply.Sources {
		id, page := fmt.Sprint("srvtoolu_", i), object{"type": "web_search_result", "title": source.Title, "url": source.URL, "encrypted_content": seal}
		block(object{"type": "server_tool_use", "id": id, "name": "web_search", "input": object{}}, "input_json_delta", "partial_json", halves(`{"query":"it"}`))
		block(object{"type": "web_search_tool_result", "tool_use_id": id, "content": []object{page}}, "", "", nil)
	}
	if len(reply.Text) > 0 {
		block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	stop := "end_turn"
	for _, call := range reply.Calls {
		stop = "tool_use"
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", halves(call.asJSON()))
	}
	if reply.Truncated {
		stop = "max_tokens"
	}
	return func() {
		out.send(object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": reply.Usage.Output}})
		out.send(object{"type": "message_stop"})
	}
}

func (anthropic) complaint(code, message string) object {
	return object{"type": "error", "error": object{"type": code, "message": message}}
}
