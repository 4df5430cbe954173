// Package rpc carries JSON-RPC over any transport, with bounded memory, and
// keeps a connection alive through a peer's bad input.
package rpc

// MaxMessageSize is the largest message that a Transport reads or writes.
const MaxMessageSize = 64 << 20

// A Transport moves whole messages. One goroutine reads while another writes;
// Close may come from any, and unblocks both.
type Transport interface {
	// ReadMessage returns the next message, valid until the next call.
	ReadMessage() ([]byte, error)
	// WriteMessages sends the messages in order.
	WriteMessages(messages ...[]byte) error
	Close() error
}
