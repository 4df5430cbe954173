package scripted

import (
	"net/http"

	"github.com/go-json-experiment/json"

	"agent-sidecar/internal/thread"
	"agent-sidecar/session/model"
)

// A Reply answers one request: with reasoning, then text, then calls; or with an error.
type Reply struct {
	Reasoning  []string // one delta each
	Text       []string // one delta each
	Calls      []Call
	Sources    []model.Source // that the provider's own search finds, before the text
	LosesCalls bool           // in Chat Completions, only the finish reason tells of them
	Truncated  bool           // the model ran out of output tokens
	Usage      thread.Usage   // by default, a token for every four bytes

	// Status, if set, makes the reply an HTTP error.
	Status        int
	Code, Message string
	Header        http.Header

	// Fault breaks the stream where it would Pause.
	Fault Fault
	// Hold keeps the whole reply back until it is closed.
	Hold <-chan struct{}
	// Pause keeps back the reply's last event until it is closed. By then all
	// of its deltas and calls have been sent.
	Pause <-chan struct{}
	// Rate, if set, sends that many events a second, each on its own, as a real model does.
	Rate int

	// Compute, if set, makes the reply from the request, once Hold allows.
	Compute func(Request) Reply
}

// A Call is a call of a tool.
type Call struct {
	Name      string
	Arguments string // sent as it is, even if it is not JSON
	// Freeform makes Arguments raw input. Formats without that send {"input": Arguments}.
	Freeform bool
	ID       string // by default, a new one
}

// A Fault is a way in which a stream breaks.
type Fault string

// The faults.
const (
	Cut      Fault = "cut"       // the connection drops
	EndEarly Fault = "end-early" // the stream ends cleanly, without its last event
	Stall    Fault = "stall"     // nothing more comes
	Overload Fault = "overload"  // an error event comes
)

// Say replies with text.
func Say(deltas ...string) Reply { return Reply{Text: deltas} }

// Use replies with one call.
func Use(name string, arguments any) Reply { return Reply{Calls: []Call{NewCall(name, arguments)}} }

// NewCall encodes arguments as JSON, and panics if it cannot.
func NewCall(name string, arguments any) Call {
	return Call{Name: name, Arguments: string(encode(arguments))}
}

// Fail replies with an HTTP error that may be retried at once, if its status allows.
func Fail(status int) Reply {
	return Reply{Status: status, Header: http.Header{"Retry-After": {"0"}}}
}

// ContextFull replies that the request is too long.
func ContextFull() Reply {
	return Reply{Status: http.StatusBadRequest, Code: "context_length_exceeded", Message: "prompt is too long"}
}

func (c Call) asJSON() string {
	if c.Freeform {
		return string(encode(object{"input": c.Arguments}))
	}
	return c.Arguments
}

type object = map[string]any

func encode(value any) []byte {
	data, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return data
}

// halves splits text between two characters, so that arguments come in fragments.
func halves(text string) []string {
	for i := range text {
		if i > 0 && i >= len(text)/2 {
			return []string{text[:i], text[i:]}
		}
	}
	return []string{text}
}
