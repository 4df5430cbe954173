package model

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agent-sidecar/internal/thread"
)

// A format is one vendor's way of writing requests and replies.
type format interface {
	// path is where requests go, below the base address.
	path() string
	authorize(header http.Header, key string)
	// announce adds the headers that a request in this dialect needs.
	announce(header http.Header, d dialect)
	// envelope returns a request whose last member is its list of messages,
	// which the history is then appended to.
	envelope(req *Request, d dialect) any
	// prompt turns a run of Result, User and Context entries into messages.
	prompt(results, said []*Entry, d dialect) []any
	// reply turns a run of Reasoning, Assistant and Call entries into messages.
	reply(run []*Entry, d dialect) []any
	// reader returns the function that takes in each event of one stream.
	reader(into *draft) func(data []byte) error
}

func formatOf(wireAPI string) format {
	switch wireAPI {
	case Responses, "":
		return responsesFormat{}
	case Chat:
		return chatFormat{}
	case Anthropic:
		return anthropicFormat{}
	}
	return nil
}

// lenient lets through what models and commands really write.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// opaque encodes provider state, which is made of decoded JSON and so cannot fail to encode.
func opaque(state any) jsontext.Value {
	data, _ := json.Marshal(state, lenient(), json.Deterministic(true))
	return data
}

// state decodes what opaque encoded. State that has been damaged counts as none.
func state[T any](e *Entry) T {
	var value T
	_ = json.Unmarshal(e.Opaque, &value, lenient())
	return value
}

// arguments returns a Call's arguments as a JSON object. Servers parse those of
// past calls, and would refuse every later request over a broken one.
func (e *Entry) arguments() jsontext.Value {
	if e.Freeform {
		return opaque(map[string]string{"input": e.Text})
	}
	if value := ObjectIn(e.Text); value != nil {
		return value
	}
	return opaque(map[string]string{"invalid_arguments": e.Text})
}

// output returns a Result's text, which some servers require.
func (e *Entry) output() string {
	if blank(e.Text) {
		return "(no output)"
	}
	return e.Text
}

// fitID replaces a call id of another provider's if this one would refuse it.
func fitID(id string, fits bool) string {
	if fits {
		return id
	}
	return "call_" + digest(id)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

func (i Image) dataURL() string {
	return "data:" + i.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(i.Data)
}

func (t Tool) schema() jsontext.Value {
	if len(t.Parameters) == 0 {
		return jsontext.Value(`{"type":"object","properties":{}}`)
	}
	return t.Parameters
}

// instructions adds the output schema in words, where it is not sent natively.
func (r *Request) instructions(nativeSchema bool) string {
	if nativeSchema || len(r.OutputSchema) == 0 {
		return r.Instructions
	}
	return r.Instructions + "\n\nYour final message must be JSON that matches this schema, and nothing else:\n" + string(r.OutputSchema)
}

// reasons reports whether the request asks the model to think.
func (r *Request) reasons() bool {
	return r.Effort != "none" && (r.Effort != "" || r.Model.Thinking == thread.Adaptive)
}

func bearer(header http.Header, key string) {
	if key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
