package scripted

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

// Rules are those that only some servers have, and that no request can meet all at once.
type Rules struct {
	// Unknown names members of a request that the server does not take, at any depth.
	Unknown []string
	// NoCustomTools refuses freeform tools and calls.
	NoCustomTools bool

	// These three are for Chat Completions.
	StrictRoles  bool // a user's message cannot follow a tool's
	ShortCallIDs bool // an id is nine letters or digits
	SignedCalls  bool // the first call of a reply has a thought signature

	// BoundThinking makes Anthropic's thinking valid only under the tools and instructions that it had.
	BoundThinking bool
}

// Enforce applies rules to the requests from now on.
func (s *Server) Enforce(rules Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = rules
}

func (s *Server) currentRules() Rules {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules
}

func (r Rules) check(req *Request) error {
	for _, name := range r.Unknown {
		if strings.Contains(string(req.Body), `"`+name+`":`) {
			return fmt.Errorf("%s is not a member that is known here", name)
		}
	}
	if r.NoCustomTools && (slices.ContainsFunc(req.Tools, func(t model.Tool) bool { return t.Freeform }) ||
		slices.ContainsFunc(req.History, func(e model.Entry) bool { return e.Freeform })) {
		return errors.New("custom is no kind of tool here")
	}
	return nil
}

func (r Rules) checkChat(messages []chatMessage) error {
	for i, m := range messages {
		if r.StrictRoles && i > 0 && m.Role == "user" && messages[i-1].Role == "tool" {
			return fmt.Errorf("messages[%d]: only the assistant may follow a tool", i)
		}
		for j, call := range m.ToolCalls {
			if r.ShortCallIDs && (len(call.ID) != 9 || !validName(call.ID) || strings.ContainsAny(call.ID, "_-")) {
				return fmt.Errorf("messages[%d]: an id must match [a-zA-Z0-9]{9}", i)
			}
			if r.SignedCalls && j == 0 && call.Extra.Google.Signature == "" {
				return fmt.Errorf("messages[%d]: its first call lacks a thought_signature", i)
			}
		}
	}
	return nil
}

// binding returns what the signature of thinking depends on, beside its text.
func (r Rules) binding(req *Request) string {
	if !r.BoundThinking || req.WireAPI != model.Anthropic {
		return ""
	}
	return fmt.Sprintf("/%.6x", sha256.Sum256(encode([]any{req.Instructions, req.Tools})))
}

// maxChatTools is OpenAI's limit for Chat Completions.
const maxChatTools = 128

// checkTools applies each vendor's rules for tools to its own format.
func (r Request) checkTools() error {
	if r.WireAPI == model.Chat && len(r.Tools) > maxChatTools {
		return fmt.Errorf("tools has %d entries, and may have %d", len(r.Tools), maxChatTools)
	}
	for i, t := range r.Tools {
		if t.Freeform {
			continue
		}
		var top object
		if err := json.Unmarshal(t.Parameters, &top); err != nil {
			return fmt.Errorf("tools.%d: its parameters are not an object", i)
		}
		if r.WireAPI == model.Anthropic && (top["oneOf"] != nil || top["anyOf"] != nil || top["allOf"] != nil) {
			return fmt.Errorf("tools.%d: a schema cannot begin with oneOf, anyOf or allOf", i)
		}
		if r.WireAPI != model.Anthropic && hasBareArray(top) {
			return fmt.Errorf("tools.%d: an array needs items", i)
		}
	}
	return nil
}

func hasBareArray(value any) bool {
	schema, _ := value.(object)
	if schema == nil {
		return false
	}
	properties, _ := schema["properties"].(object)
	return schema["type"] == "array" && schema["items"] == nil ||
		slices.ContainsFunc(append(slices.Collect(maps.Values(properties)), schema["items"]), hasBareArray)
}

// checkOwnMessage wants all that OpenAI's type for a message of the model's requires, unless it is plain text.
func checkOwnMessage(id, status string, content jsontext.Value) error {
	var parts []struct {
		Annotations jsontext.Value `json:"annotations"`
	}
	if content.Kind() != '[' {
		return nil
	}
	if err := json.Unmarshal(content, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		if id == "" || status == "" || part.Annotations.Kind() != '[' {
			return errors.New("a message in parts needs id, status and annotations")
		}
	}
	return nil
}
