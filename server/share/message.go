package share

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"

	"agent-sidecar/internal/thread"
)

// A message is a request, a notification or a response, with its payload left as it came.
type message struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id,omitzero"`
	Method  string         `json:"method,omitzero"`
	Params  jsontext.Value `json:"params,omitzero"`
	Result  jsontext.Value `json:"result,omitzero"`
	Error   jsontext.Value `json:"error,omitzero"`
}

// lenient leaves it to the sidecar at the other end to mend bad text.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func parse(data []byte) (m message, ok bool) {
	err := json.Unmarshal(data, &m, lenient())
	return m, err == nil
}

func encode(v any) []byte {
	data, _ := json.Marshal(v, lenient()) // ours are strings, numbers and JSON that has been read
	return data
}

func (m message) encode() []byte {
	m.Version = "2.0"
	return encode(m)
}

// subject has the members of params by which messages are routed.
type subject struct {
	ThreadID string         `json:"threadId,omitzero"`
	ID       jsontext.Value `json:"id,omitzero"` // of the request that is cancelled
}

func (m message) subject() (s subject) {
	_ = json.Unmarshal(m.Params, &s, lenient()) // other params name no thread
	return s
}

func notification(method string, params any) []byte {
	return message{Method: method, Params: encode(params)}.encode()
}

func refusal(id jsontext.Value, cause *thread.Error) []byte {
	type failure struct {
		Code    jsonrpc2.Code `json:"code"`
		Message string        `json:"message"`
		Data    *thread.Error `json:"data"`
	}
	return message{ID: id, Error: encode(failure{jsonrpc2.Code(protocol.LSPErrorCodesRequestFailed), cause.Error(), cause})}.encode()
}
