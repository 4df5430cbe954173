package client

import (
	"errors"

	"go.lsp.dev/jsonrpc2"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
)

// Refused reports whether err is the sidecar's refusal of a request, for that kind of reason.
func Refused(err error, kind thread.ErrorKind) bool {
	var refusal thread.Error
	reply, ok := errors.AsType[*jsonrpc2.Error](err)
	return ok && rpc.Decode(reply.Data, &refusal) == nil && refusal.Kind == kind
}
