package execproto

import (
	"errors"
	"io/fs"

	"github.com/go-json-experiment/json"
	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// startFailure is the data of a refused start.
type startFailure struct {
	Kind string `json:"kind"`
}

// startCauses are the reasons for a refused start that mean the same at both ends.
var startCauses = []struct {
	cause error
	kind  string
	code  jsonrpc2.Code
}{
	{machine.ErrInvalidCommand, "invalidCommand", jsonrpc2.InvalidParams},
	{sandbox.ErrUnavailable, "sandboxUnavailable", jsonrpc2.InternalError},
	{fs.ErrNotExist, "spawnNotFound", jsonrpc2.InternalError},
}

// EncodeStartError returns the wire form of the reason why a process did not start.
func EncodeStartError(err error) error {
	for _, known := range startCauses {
		if errors.Is(err, known.cause) {
			data, _ := json.Marshal(startFailure{known.kind})
			return &jsonrpc2.Error{Code: known.code, Message: err.Error(), Data: data}
		}
	}
	return err
}

// DecodeStartError undoes EncodeStartError, as far as errors.Is can tell.
func DecodeStartError(err error) error {
	refusal, ok := errors.AsType[*jsonrpc2.Error](err)
	if !ok {
		return err
	}
	var failure startFailure
	_ = json.Unmarshal(refusal.Data, &failure) // most refusals have no data
	for _, known := range startCauses {
		if failure.Kind == known.kind {
			return startError{refusal.Message, known.cause}
		}
	}
	return startError{refusal.Message, refusal}
}

type startError struct {
	message string
	cause   error
}

func (e startError) Error() string { return e.message }
func (e startError) Unwrap() error { return e.cause }
