// Package model talks to language models. A conversation is a neutral history
// of entries, which each provider's client turns into its own format.
package model

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/thread"
)

// A Client is one provider. It is safe for concurrent use.
type Client interface {
	WindowSource
	// Stream makes one request, with retries, and reports its progress to observe
	// on the calling goroutine. A Response is whole: with an error it holds only the cost.
	Stream(ctx context.Context, req Request, observe func(Event)) (Response, error)
	// Models lists the names that the provider offers.
	Models(ctx context.Context) ([]string, error)
}

// ErrContextFull means that the history does not fit the model.
var ErrContextFull = errors.New("the conversation does not fit the model's context window")

// A Request asks for the next reply in a conversation.
type Request struct {
	Model        thread.ModelInfo
	Effort       string
	Instructions string
	History      []*Entry
	Tools        []Tool
	OutputSchema jsontext.Value // the JSON Schema of the final answer
	CacheKey     string         // the same for all requests that share a prefix
	TraceID      string         // 32 hexadecimal digits
	// Search gives the model its provider's own web search.
	Search SearchMode
	// Memo, if set, carries work over from the conversation's previous request.
	Memo *Memo
}

// A Response is a model's reply: Reasoning, Assistant and Call entries, in order.
// No Assistant entry is blank, and each Call has an id that is new to the history.
type Response struct {
	Entries []*Entry
	Usage   thread.Usage
	// Truncated means that the model ran out of output tokens.
	Truncated bool
	// ForCalls means that the server says that the reply ended in calls, which it may have lost.
	ForCalls bool
	// Searched means that the provider has searched the web, and Sources are the pages that it names.
	Searched bool
	Sources  []Source
	// Flaw is for the caller to set: why the reply is neither an answer nor a call.
	Flaw error
}

// A Tool is a function that the model may call.
type Tool struct {
	Name        string
	Description string
	Parameters  jsontext.Value // a JSON Schema
	// Freeform means that it also takes raw text, in place of {"input": text}.
	Freeform bool
}

// Kind says who made an Entry, and as what.
type Kind string

// Every Call is followed by exactly one Result before the next User entry.
const (
	User      Kind = "user"
	Context   Kind = "context" // told to the model by the sidecar, in the user's role
	Assistant Kind = "assistant"
	Reasoning Kind = "reasoning"
	Call      Kind = "call"
	Result    Kind = "result"
)

// An Entry is one element of a history. It never changes once it is in one.
type Entry struct {
	Kind   Kind    `json:"kind"`
	Text   string  `json:"text,omitzero"`    // for a Call, its arguments as the model wrote them
	Images []Image `json:"images,omitempty"` // of a User entry or a Result

	CallID   string `json:"callId,omitzero"`
	Name     string `json:"name,omitzero"`     // of the tool called, or the topic of a Context entry
	Freeform bool   `json:"freeform,omitzero"` // the Call's Text is raw input, not JSON; also set on its Result
	Failed   bool   `json:"failed,omitzero"`   // the Result reports an error

	// Opaque is provider state, replayed only to the Origin that produced it.
	Opaque jsontext.Value `json:"opaque,omitzero"`
	Origin string         `json:"origin,omitzero"`
}

// FromModel reports whether e is part of a reply.
func (e *Entry) FromModel() bool { return e.Kind == Assistant || e.Kind == Reasoning || e.Kind == Call }

// An Image is a picture for the model to look at.
type Image struct {
	MIMEType string `json:"mimeType"`
	Data     []byte `json:"data"`
}

// An Event is progress within a request: a delta, or a retry. Deltas that
// arrive together are reported as one.
type Event struct {
	Kind  Kind // Assistant or Reasoning
	Delta string
	// Retry voids every delta reported so far in this request.
	Retry *Retry
}

// A Retry is a failed attempt that will be made again.
type Retry struct {
	Attempt, MaxAttempts int
	Wait                 time.Duration
	Cause                error
}
