package mcp

import (
	"errors"
	"io"
)

// maxMessage bounds what a server can make us hold. It is the SDK's own choice,
// which the SDK does not apply over HTTP, and does not name on stdio.
const maxMessage = 16 << 20

var errTooLarge = errors.New("it sent a message over the limit of 16 MiB")

// A boundedBody is a response that holds one message.
type boundedBody struct {
	io.ReadCloser
	size int
}

func (b *boundedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	if b.size += n; b.size > maxMessage {
		return 0, errTooLarge
	}
	return n, err
}
