package envs

import (
	"errors"
	"io"
)

// ErrLinkBroken ends every Stream of a link that breaks. Whoever can resume opens another.
var ErrLinkBroken = errors.New("the link broke")

// ErrUnreachable is the cause when a call finds no link to its machine, so that nothing was sent.
var ErrUnreachable = errors.New("cannot reach")

// A StreamKind names what a Stream is for. Each kind has its own params, and its own use of the bytes.
type StreamKind string

// EchoStream sends back what it is sent, to test and measure a link. It has no params.
const EchoStream StreamKind = "echo"

// A Stream is a two-way byte stream to a service on a machine. A slow reader slows its
// writer and nothing else, and no amount of data delays the machine's other calls.
// One goroutine may read while another writes. Close and Abort unblock both.
//
// Read returns all that the other end wrote, and then io.EOF or the cause of the stream's
// end. Write fails with that cause, or with io.ErrClosedPipe after a clean close.
type Stream interface {
	io.ReadWriteCloser
	// CloseWrite lets the other end read io.EOF. This end can still read.
	CloseWrite() error
	// Abort is Close with a cause, in which errors.Is finds on the other end what it finds in a file's error.
	Abort(cause error)
}
