package rendezvous

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/coder/websocket"
)

const (
	maxFrame    = 256 << 10
	maxStreamID = 128
)

// A frameKind is the protobuf field that holds a frame's body.
type frameKind = uint64

const (
	dataFrame      frameKind = 5
	resumeFrame    frameKind = 7
	resetFrame     frameKind = 8
	handshakeFrame frameKind = 10
)

// How protobuf encodes a field's value. This is in the lowest three bits of the field's tag.
const (
	varintValue  = 0
	fixed64Value = 1
	bytesValue   = 2
	fixed32Value = 5
)

// A frame is the protobuf message that the relay routes. It has a handful of
// fields, too few to be worth a library that reads the executable in every process's start.
type frame struct {
	stream  string
	kind    frameKind
	seq     uint32 // of a data frame
	payload []byte // a record, a handshake message, or the reason for a reset
}

var errBadFrame = errors.New("a frame from the rendezvous is malformed")

func reset(stream, reason string) frame {
	return frame{stream: stream, kind: resetFrame, payload: []byte(reason)}
}

func (f frame) encode() []byte {
	var body []byte // up to the payload's bytes
	switch f.kind {
	case dataFrame:
		body = appendVarint(body, 1, uint64(f.seq))
		body = appendVarint(body, 3, 1) // one segment
		body = appendLength(body, 4, len(f.payload))
	case resetFrame, handshakeFrame:
		body = appendLength(body, 1, len(f.payload))
	}
	out := make([]byte, 0, 16+len(f.stream)+len(body)+len(f.payload))
	out = appendVarint(out, 1, 1) // the version
	out = append(appendLength(out, 2, len(f.stream)), f.stream...)
	out = appendLength(out, f.kind, len(body)+len(f.payload))
	return append(append(out, body...), f.payload...)
}

func appendVarint(out []byte, field, value uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(out, field<<3|varintValue), value)
}

// appendLength leaves the bytes to the caller, so that a payload is copied only once.
func appendLength(out []byte, field uint64, length int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(out, field<<3|bytesValue), uint64(length))
}

// decodeFrame leaves kind zero for acks, heartbeats and whatever else we have no use for.
func decodeFrame(data []byte) (f frame, _ error) {
	var version uint64
	var body []byte
	ok := eachField(data, func(field, number uint64, bytes []byte) {
		switch field {
		case 1:
			version = number
		case 2:
			f.stream = string(bytes)
		case dataFrame, resumeFrame, resetFrame, handshakeFrame:
			f.kind, body = field, bytes
		}
	})
	var seq, segment, segments uint64
	ok = ok && eachField(body, func(field, number uint64, bytes []byte) {
		switch {
		case f.kind != dataFrame && field == 1, f.kind == dataFrame && field == 4:
			f.payload = bytes
		case field == 1:
			seq = number
		case field == 2:
			segment = number
		case field == 3:
			segments = number
		}
	})
	switch {
	case !ok || f.stream == "" || len(f.stream) > maxStreamID:
		return frame{}, errBadFrame
	case version != 1:
		return frame{}, fmt.Errorf("%w: its version is %d", errBadFrame, version)
	case f.kind == dataFrame && (segment != 0 || segments != 1 || seq > math.MaxUint32):
		return frame{}, errBadFrame
	}
	f.seq = uint32(seq)
	return f, nil
}

// eachField visits a protobuf message's fields, and reports whether it was well formed.
func eachField(data []byte, visit func(field, number uint64, bytes []byte)) bool {
	ok := true
	take := func(size uint64) (taken []byte) {
		if ok = ok && size <= uint64(len(data)); ok {
			taken, data = data[:size], data[size:]
		}
		return taken
	}
	varint := func() uint64 {
		value, size := binary.Uvarint(data)
		ok = ok && size > 0
		take(uint64(size))
		return value
	}
	for ok && len(data) > 0 {
		switch tag := varint(); tag & 7 {
		case varintValue:
			visit(tag>>3, varint(), nil)
		case bytesValue:
			visit(tag>>3, 0, take(varint()))
		case fixed64Value:
			take(8)
		case fixed32Value:
			take(4)
		default:
			return false
		}
	}
	return ok
}

// readFrame returns the next frame, and its bytes.
func readFrame(ctx context.Context, conn *websocket.Conn) (frame, []byte, error) {
	_, raw, err := conn.Read(ctx)
	if errors.Is(err, io.EOF) {
		return frame{}, nil, errors.New("the rendezvous closed the connection")
	}
	if err != nil {
		return frame{}, nil, fmt.Errorf("the connection to the rendezvous ended: %w", err)
	}
	f, err := decodeFrame(raw)
	return f, raw, err
}
