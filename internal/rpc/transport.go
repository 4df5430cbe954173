// Package rpc carries JSON-RPC over any transport, with bounded memory, and
// keeps a connection alive through a peer's bad input.
package rpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
)

// MaxMessageSize is the largest message that a Transport reads or writes.
const MaxMessageSize = 64 << 20

// ErrTooLarge is the cause when a message exceeds MaxMessageSize.
var ErrTooLarge = errors.New("the message is over the limit of 64 MiB")

const (
	bufferSize = 64 << 10
	// keptSize is the largest buffer that outlives the message it was made for.
	keptSize = 1 << 20
)

// A Transport moves whole messages. One goroutine reads while another writes;
// Close may come from any, and unblocks both.
type Transport interface {
	// ReadMessage returns the next message, valid until the next call.
	// Reading can go on after a *BadMessage, and after no other error.
	ReadMessage() ([]byte, error)
	// WriteMessages sends the messages in order.
	WriteMessages(messages ...[]byte) error
	Close() error
}

// BytesRead returns how much t has received, unfinished messages included, if it
// has a method of that name. It tells a slow link from a dead one.
func BytesRead(t Transport) int64 {
	if counter, ok := t.(interface{ BytesRead() int64 }); ok {
		return counter.BytesRead()
	}
	return 0
}

// A BadMessage is input that a Transport has skipped.
type BadMessage struct {
	Cause error
	// Head is how it began, which may hold its id. It is valid until the next read.
	Head []byte
}

func (e *BadMessage) Error() string { return e.Cause.Error() }
func (e *BadMessage) Unwrap() error { return e.Cause }

// pipes is what the framings share: a buffered reader and writer, closed together.
type pipes struct {
	in     *bufio.Reader
	out    *bufio.Writer
	reader *countingReader
	writer io.Closer
}

func newPipes(r io.ReadCloser, w io.WriteCloser) pipes {
	counted := &countingReader{ReadCloser: r}
	return pipes{bufio.NewReaderSize(counted, bufferSize), bufio.NewWriterSize(w, bufferSize), counted, w}
}

func (p pipes) BytesRead() int64 { return p.reader.count.Load() }

func (p pipes) Close() error {
	err := p.writer.Close()
	_ = p.reader.Close() // it may be the writer too
	return err
}

type countingReader struct {
	io.ReadCloser
	count atomic.Int64
}

func (r *countingReader) Read(buffer []byte) (int, error) {
	n, err := r.ReadCloser.Read(buffer)
	r.count.Add(int64(n))
	return n, err
}

// reusable empties a buffer, or lets go of one that a large message has grown.
func reusable(buffer []byte) []byte {
	if cap(buffer) > keptSize {
		return nil
	}
	return buffer[:0]
}

// excerpt quotes the start of a peer's text for an error message.
func excerpt(text []byte) string { return fmt.Sprintf("%.80q", text) }
