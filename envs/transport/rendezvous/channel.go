package rendezvous

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"agent-sidecar/envs/transport"
	"agent-sidecar/envs/transport/rendezvous/noise"
	"agent-sidecar/internal/rpc"
)

const (
	maxRecord  = 60 << 10
	keptBuffer = 1 << 20
)

// A wire carries one stream's frames. Close unblocks the other two.
type wire interface {
	send(frame) error
	receive() (frame, error)
	Close() error
}

// expect returns the next frame that matters, which must be of the given kind.
func expect(w wire, kind frameKind) (frame, error) {
	for {
		f, err := w.receive()
		switch {
		case err != nil || f.kind == kind:
			return f, err
		case f.kind == resetFrame:
			return f, fmt.Errorf("the other end hung up: %.200s", transport.Printable(string(f.payload)))
		case f.kind == dataFrame || f.kind == handshakeFrame:
			return f, errors.New("a frame from the rendezvous came out of turn")
		}
	}
}

// prologue binds a handshake to one stream of one registration of one environment.
func prologue(environmentID, registrationID, stream string) (out []byte) {
	for _, part := range []string{"codex-exec-server-relay-noise/v1", environmentID, registrationID, stream} {
		out = append(binary.BigEndian.AppendUint64(out, uint64(len(part))), part...)
	}
	return out
}

// records is a byte stream, carried as one encrypted record per data frame.
type records struct {
	wire    wire
	stream  string
	ciphers noise.Channel

	sent   uint32
	sealed []byte

	received  uint32
	unread    []byte
	bytesRead atomic.Int64
}

func (r *records) Read(out []byte) (int, error) {
	for len(r.unread) == 0 {
		f, err := expect(r.wire, dataFrame)
		if err != nil {
			return 0, err
		}
		if f.seq != r.received {
			return 0, fmt.Errorf("%w: record %d came in place of %d", noise.ErrForged, f.seq, r.received)
		}
		if r.unread, err = r.ciphers.Receive.Open(f.payload); err != nil {
			return 0, err
		}
		r.received++
		r.bytesRead.Add(int64(len(r.unread)))
	}
	n := copy(out, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *records) Write(data []byte) (int, error) {
	for record := range slices.Chunk(data, maxRecord) {
		if r.sent == math.MaxUint32 {
			return 0, errors.New("the channel has run out of sequence numbers")
		}
		r.sealed = r.ciphers.Send.Seal(r.sealed[:0], record)
		if err := r.wire.send(frame{r.stream, dataFrame, r.sent, r.sealed}); err != nil {
			return 0, err
		}
		r.sent++
	}
	return len(data), nil
}

// A channel is an rpc.Transport that sends each message after its length.
type channel struct {
	records *records
	out     *bufio.Writer
	message bytes.Buffer
}

func newChannel(w wire, stream string, ciphers noise.Channel) *channel {
	r := &records{wire: w, stream: stream, ciphers: ciphers}
	return &channel{records: r, out: bufio.NewWriterSize(r, maxRecord)}
}

func (c *channel) ReadMessage() ([]byte, error) {
	if c.message.Reset(); c.message.Cap() > keptBuffer {
		c.message = bytes.Buffer{}
	}
	var header [4]byte
	if _, err := io.ReadFull(c.records, header[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > rpc.MaxMessageSize {
		return nil, c.skip(size)
	}
	c.message.Grow(int(size) + bytes.MinRead)
	_, err := io.CopyN(&c.message, c.records, size)
	return c.message.Bytes(), err
}

// skip reads past a message that is too large, and keeps its start, which may hold its id.
func (c *channel) skip(size int64) error {
	head := make([]byte, maxRecord)
	if _, err := io.ReadFull(c.records, head); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, c.records, size-maxRecord); err != nil {
		return err
	}
	return &rpc.BadMessage{Cause: rpc.ErrTooLarge, Head: head}
}

func (c *channel) WriteMessages(messages ...[]byte) error {
	for _, message := range messages {
		// Flush reports the errors.
		_, _ = c.out.Write(binary.BigEndian.AppendUint32(c.out.AvailableBuffer(), uint32(len(message))))
		_, _ = c.out.Write(message)
	}
	return c.out.Flush()
}

func (c *channel) BytesRead() int64 { return c.records.bytesRead.Load() }

func (c *channel) Close() error { return c.records.wire.Close() }
