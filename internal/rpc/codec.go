package rpc

import (
	"bytes"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"
)

// envelopeSize is room for what surrounds a message's payload.
const envelopeSize = 128

// codec is LSP's JSON, which knows its unions and turns bad text into U+FFFD.
// A jsonrpc2.RawMessage passes through as it is.
type codec struct{}

func (codec) Marshal(v any) ([]byte, error) {
	if raw, ok := v.(jsonrpc2.RawMessage); ok {
		return raw, nil
	}
	return protocol.Marshal(v)
}

func (codec) Unmarshal(data []byte, v any) error {
	if raw, ok := v.(*jsonrpc2.RawMessage); ok {
		*raw = bytes.Clone(data)
		return nil
	}
	return Decode(data, v)
}

// Decode reads params or a result into v. If they are absent or null, v stays as it is.
func Decode(data []byte, v any) error {
	if len(data) == 0 || string(data) == "null" {
		return nil
	}
	return protocol.Unmarshal(data, v)
}

// encodeWithin encodes a payload that must fit in a message, beside the given method.
func encodeWithin(payload any, method string) (jsonrpc2.RawMessage, error) {
	if payload == nil {
		return nil, nil
	}
	raw, err := codec{}.Marshal(payload)
	if err == nil && len(raw)+len(method)+envelopeSize > MaxMessageSize {
		return nil, ErrTooLarge
	}
	return raw, err
}
