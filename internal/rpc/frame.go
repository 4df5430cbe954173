package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
)

// A frame is a binary message among the JSON ones: frameMark, the length of its
// body in four bytes, and the body. No JSON text begins like that, and a reader
// of lines sees the mark as a line of its own.
const (
	frameMark   = "\xffF\n"
	frameHeader = len(frameMark) + 4
)

// ErrDamagedFrame ends a connection on which something has treated a frame as text.
var ErrDamagedFrame = errors.New("binary data was damaged on the link; a launcher or forwarder on the way passes only text")

// IsFrame reports whether a message is binary, so that a Transport must pass it on byte for byte.
func IsFrame(message []byte) bool { return len(message) > 1 && string(message[:2]) == frameMark[:2] }

func frameBody(message []byte) ([]byte, error) {
	rest, marked := bytes.CutPrefix(message, []byte(frameMark))
	if !marked || len(rest) < 4 || int64(binary.BigEndian.Uint32(rest)) != int64(len(rest)-4) {
		return nil, ErrDamagedFrame
	}
	return rest[4:], nil
}

// SendFrame queues a frame whose body is head and then data, for the peer's Routes.Frames.
// A frame with data waits while the peer is behind, and gives way to every other message.
// One without does not wait, so the reader may send it.
func (c *Conn) SendFrame(ctx context.Context, head, data []byte) error {
	room := frameRoom
	if len(data) == 0 {
		room = signalRoom
	}
	return c.outbox.put(ctx, room, func(out []byte) []byte {
		out = binary.BigEndian.AppendUint32(append(out, frameMark...), uint32(len(head)+len(data)))
		return append(append(out, head...), data...)
	})
}
