package scripted

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/session/model"
)

// A Request is what the model was asked, whichever format it came in.
type Request struct {
	WireAPI      string
	Model        string
	Effort       string
	Instructions string
	// History shows what the sidecar told the model as User entries. Chat
	// Completions joins consecutive ones.
	History      []model.Entry
	Tools        []model.Tool
	OutputSchema jsontext.Value // if it was sent natively

	Header http.Header
	Body   []byte

	rules Rules
	// dropsStaleThinking means that thinking from another prefix is no error.
	dropsStaleThinking bool
}

// Texts returns the text of each entry of one kind, in order.
func (r Request) Texts(kind model.Kind) []string {
	var texts []string
	for _, e := range r.History {
		if e.Kind == kind {
			texts = append(texts, e.Text)
		}
	}
	return texts
}

// Results returns what each tool call so far has answered.
func (r Request) Results() []string { return r.Texts(model.Result) }

// LastResult returns what the latest tool call answered, or "".
func (r Request) LastResult() string {
	results := append([]string{""}, r.Results()...)
	return results[len(results)-1]
}

// Text returns the instructions and the whole history as one text, for searching.
func (r Request) Text() string {
	texts := []string{r.Instructions}
	for _, e := range r.History {
		texts = append(texts, e.Text)
	}
	return strings.Join(texts, "\n")
}

// ToolNames returns the names of the tools on offer.
func (r Request) ToolNames() []string {
	var names []string
	for _, t := range r.Tools {
		names = append(names, t.Name)
	}
	return names
}

func (r *Request) add(e model.Entry) { r.History = append(r.History, e) }

// check applies the rules that the vendors share, or that any one of them has.
func (r Request) check() error {
	if r.Model == "" {
		return errors.New("model is required")
	}
	if len(r.History) == 0 || fromModel(r.History[len(r.History)-1]) {
		return errors.New("the conversation must end with a user message or a tool result")
	}
	if kind := r.History[0].Kind; kind != model.User {
		return fmt.Errorf("the conversation must begin with a user message, not with %s", kind)
	}
	names := r.ToolNames()
	for i, name := range names {
		if !validName(name) || slices.Contains(names[:i], name) {
			return fmt.Errorf("the tool name %q is invalid or repeated", name)
		}
	}
	for i, e := range r.History {
		switch {
		case (e.Kind == model.User || e.Kind == model.Assistant) && strings.TrimSpace(e.Text) == "" && len(e.Images) == 0:
			return fmt.Errorf("entry %d is an empty %s message", i, e.Kind)
		case e.Kind == model.Reasoning && !fromModel(r.History[i+1]):
			return fmt.Errorf("entry %d is reasoning without its following item", i)
		case e.Kind == model.Call && !validName(e.Name):
			return fmt.Errorf("entry %d calls the invalid name %q", i, e.Name)
		case e.Kind == model.Call && !e.Freeform && (jsontext.Value(e.Text).Kind() != '{' || !jsontext.Value(e.Text).IsValid()):
			return fmt.Errorf("the arguments of %s are not a JSON object", e.CallID)
		}
	}
	return r.checkPairs()
}

// checkPairs wants each call answered once, straight after the reply that made it.
func (r Request) checkPairs() error {
	seen := map[string]bool{}
	var open []model.Entry
	for i, e := range r.History {
		if e.Kind == model.Result {
			at := slices.IndexFunc(open, func(call model.Entry) bool { return call.CallID == e.CallID && call.Freeform == e.Freeform })
			if at < 0 {
				return fmt.Errorf("the result for %s answers no open call of its type", e.CallID)
			}
			open = slices.Delete(open, at, at+1)
			continue
		}
		if len(open) > 0 && (!fromModel(e) || !fromModel(r.History[i-1])) {
			break
		}
		if e.Kind == model.Call {
			if e.CallID == "" || seen[e.CallID] {
				return fmt.Errorf("the call id %q is empty or repeated", e.CallID)
			}
			seen[e.CallID], open = true, append(open, e)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the call %s has no result", open[0].CallID)
	}
	return nil
}

func fromModel(e model.Entry) bool { return e.Kind != model.User && e.Kind != model.Result }

func validName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return name != "" && len(name) <= 64 && strings.Trim(name, allowed) == ""
}
