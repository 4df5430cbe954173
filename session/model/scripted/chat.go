package scripted

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

// chat is as strict as a thinking model's server: it wants its reasoning back
// in reasoning_content, and then that member on every assistant message.
type chat struct{}

type chatMessage struct {
	Role             string         `json:"role"`
	Content          jsontext.Value `json:"content"`
	ReasoningContent *string        `json:"reasoning_content"`
	ToolCallID       string         `json:"tool_call_id"`
	ToolCalls        []struct {
		ID       string `json:"id"`
		Function struct {
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		} `json:"function"`
		Extra struct {
			Google struct {
				Signature string `json:"thought_signature"`
			} `json:"google"`
		} `json:"extra_content"`
	} `json:"tool_calls"`
}

func (chat) parse(req *Request, s *Server) error {
	var body struct {
		Model    string        `json:"model"`
		Effort   string        `json:"reasoning_effort"`
		Messages []chatMessage `json:"messages"`
		Tools    []struct {
			Function function `json:"function"`
		} `json:"tools"`
		ResponseFormat struct {
			JSONSchema struct {
				Schema jsontext.Value `json:"schema"`
			} `json:"json_schema"`
		} `json:"response_format"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model, req.Effort, req.OutputSchema = body.Model, body.Effort, body.ResponseFormat.JSONSchema.Schema
	for _, t := range body.Tools {
		req.Tools = append(req.Tools, model.Tool{Name: t.Function.Name, Description: t.Function.Description, Parameters: t.Function.Parameters})
	}
	thinking := slices.ContainsFunc(body.Messages, func(m chatMessage) bool { return m.ReasoningContent != nil })
	for i, message := range body.Messages {
		var e model.Entry
		var err error
		switch {
		case message.Role == "system" && i == 0:
			err = json.Unmarshal(message.Content, &req.Instructions)
		case message.Role == "user":
			e, err = withContent(model.Entry{Kind: model.User}, message.Content, "text", "image_url")
			req.add(e)
		case message.Role == "tool":
			e, err = withContent(model.Entry{Kind: model.Result, CallID: message.ToolCallID}, message.Content, "text", "")
			req.add(e)
		case message.Role != "assistant":
			err = fmt.Errorf("the role %q is not allowed here", message.Role)
		case thinking && message.ReasoningContent == nil:
			err = errors.New("the member for reasoning is missing")
		default:
			err = message.addReply(req, s)
		}
		if err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	return req.rules.checkChat(body.Messages)
}

func (m chatMessage) addReply(req *Request, s *Server) error {
	reasoned := m.ReasoningContent != nil && *m.ReasoningContent != ""
	if reasoned {
		if !s.wrote(req, *m.ReasoningContent) {
			return errors.New("this reasoning is not this model's")
		}
		req.add(model.Entry{Kind: model.Reasoning, Text: *m.ReasoningContent})
	}
	text, err := withContent(model.Entry{Kind: model.Assistant}, m.Content, "text", "")
	if text.Text != "" || len(m.ToolCalls) == 0 {
		req.add(text)
	}
	for _, call := range m.ToolCalls {
		if len(call.ID) > 40 {
			return errors.New("a call's id is too long")
		}
		if !reasoned && s.wrote(req, call.ID) {
			return fmt.Errorf("the reasoning that led to %s must be passed back", call.ID)
		}
		req.add(model.Entry{Kind: model.Call, CallID: call.ID, Name: call.Function.Name, Text: call.Function.Arguments})
	}
	return err
}

func (chat) stream(out *eventWriter, reply Reply, _ string) func() {
	chunk := func(delta object, finish any) {
		out.send(object{"object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
	}
	chunk(object{"role": "assistant", "content": ""}, nil)
	for _, delta := range reply.Reasoning {
		chunk(object{"reasoning_content": delta}, nil)
	}
	for _, delta := range reply.Text {
		chunk(object{"content": delta}, nil)
	}
	finish := "stop"
	for i, call := range reply.Calls {
		finish = "tool_calls"
		chunk(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}}, nil)
		for _, fragment := range halves(call.asJSON()) {
			chunk(object{"tool_calls": []object{{"index": i, "function": object{"arguments": fragment}}}}, nil)
		}
	}
	if reply.Truncated {
		finish = "length"
	} else if reply.LosesCalls {
		finish = "tool_calls"
	}
	return func() {
		chunk(object{}, finish)
		out.send(object{"choices": []object{}, "usage": object{
			"prompt_tokens": reply.Usage.Input, "completion_tokens": reply.Usage.Output,
			"prompt_tokens_details": object{"cached_tokens": reply.Usage.CachedInput},
		}})
		fmt.Fprint(out, "data: [DONE]\n\n")
	}
}

func (chat) complaint(code, message string) object {
	return object{"error": object{"type": code, "code": code, "message": message, "param": nil}}
}
