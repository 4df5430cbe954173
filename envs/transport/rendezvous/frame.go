package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	maxFrame    = 256 << 10
	maxStreamID = 128
)

// A frameKind is the protobuf field that holds a frame's body.
type frameKind = protowire.Number

const (
	dataFrame      frameKind = 5
	resumeFrame    frameKind = 7
	resetFrame     frameKind = 8
	handshakeFrame frameKind = 10
)

// A frame is the protobuf message that the relay routes. It has a handful of
// fields, too few to be worth generated code and the start-up time of its runtime.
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

func appendVarint(out []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.VarintType), value)
}

// appendLength leaves the bytes to the caller, so that a payload is copied only once.
func appendLength(out []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.BytesType), uint64(length))
}

// decodeFrame leaves kind zero for acks, heartbeats and whatever else we have no use for.
func decodeFrame(data []byte) (f frame, _ error) {
	var version uint64
	var body []byte
	ok := eachField(data, func(field protowire.Number, number uint64, bytes []byte) {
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
	ok = ok && eachField(body, func(field protowire.Number, number uint64, bytes []byte) {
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
func eachField(data []byte, visit func(field protowire.Number, number uint64, bytes []byte)) bool {
	for len(data) > 0 {
		field, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return false
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		switch value := data[tagSize:size]; kind {
		case protowire.VarintType:
			number, _ := protowire.ConsumeVarint(value)
			visit(field, number, nil)
		case protowire.BytesType:
			bytes, _ := protowire.ConsumeBytes(value)
			visit(field, 0, bytes)
		}
		data = data[size:]
	}
	return true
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
