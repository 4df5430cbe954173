package execproto

import (
	"errors"
	"io/fs"
	"strings"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/sandbox"
)

// CodeNotFound refuses a path or a handle that does not exist.
const CodeNotFound jsonrpc2.Code = -32004

// A FileError is the failure of a file operation. It is shaped like a JSON-RPC
// error, and errors.Is finds the same causes in it as on the machine it came from.
type FileError struct {
	Code    jsonrpc2.Code `json:"code"`
	Message string        `json:"message"`
	Data    FileErrorData `json:"data,omitzero"`
}

// FileErrorData is ours.
type FileErrorData struct {
	Kind string `json:"kind,omitzero"`
}

// fileErrorKinds is in order of precedence.
var fileErrorKinds = [...]struct {
	name  string
	cause *error
	code  jsonrpc2.Code
}{
	{"uncertain", &machine.ErrUncertain, jsonrpc2.InternalError},
	{"conflict", &machine.ErrConflict, jsonrpc2.InternalError},
	{"tooLarge", &machine.ErrTooLarge, jsonrpc2.InvalidRequest},
	{"runsUnasked", &sandbox.ErrTrigger, jsonrpc2.InternalError},
	{"sandboxDenied", &sandbox.ErrDenied, jsonrpc2.InternalError},
	{"notFound", &fs.ErrNotExist, CodeNotFound},
	{"permission", &fs.ErrPermission, jsonrpc2.InternalError},
	{"invalid", &fs.ErrInvalid, jsonrpc2.InvalidRequest},
	{"unsupported", &errors.ErrUnsupported, jsonrpc2.InternalError},
}

// NewFileError returns the wire form of err, or nil for none.
func NewFileError(err error) *FileError {
	if err == nil {
		return nil
	}
	wire := &FileError{Code: jsonrpc2.InternalError, Message: strings.ToValidUTF8(err.Error(), "\ufffd")}
	for _, kind := range fileErrorKinds {
		if errors.Is(err, *kind.cause) {
			wire.Code, wire.Data.Kind = kind.code, kind.name
			break
		}
	}
	return wire
}

// Cause returns e as an error, or nil for none.
func (e *FileError) Cause() error {
	if e == nil {
		return nil
	}
	return e
}

func (e *FileError) Error() string { return e.Message }

func (e *FileError) Unwrap() error {
	for _, kind := range fileErrorKinds {
		if kind.name == e.Data.Kind || kind.code == CodeNotFound && e.Code == CodeNotFound {
			return *kind.cause
		}
	}
	return nil
}
