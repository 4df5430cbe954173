package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxMessage bounds what a server can make us hold. It is the SDK's own choice,
// which the SDK does not apply over HTTP, and does not name on stdio.
const maxMessage = 16 << 20

var errTooLarge = errors.New("it sent a message over the limit of 16 MiB")

// quoteLongIntegers keeps the digits of a 64-bit id in a message's structuredContent,
// which the SDK would round to a float. Text may come before the message.
func quoteLongIntegers(line []byte) []byte {
	const exactDigits = 15
	start := bytes.IndexByte(line, '{')
	if start < 0 || !bytes.Contains(line, []byte(`"structuredContent"`)) {
		return line
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(line[start:]), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out []byte
	done, inData := 0, false
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return append(out, line[done:]...)
		}
		if decoder.StackDepth() <= 2 {
			inData = decoder.StackPointer() == "/result/structuredContent"
		}
		if !inData || token.Kind() != '0' {
			continue
		}
		if number, end := token.String(), start+int(decoder.InputOffset()); len(number) > exactDigits && !strings.ContainsAny(number, ".eE") {
			out, done = append(append(out, line[done:end-len(number)]...), `"`+number+`"`...), end
		}
	}
}

// A messageBody is a response whose messages go through quoteLongIntegers.
type messageBody struct {
	io.Closer
	source   *bufio.Reader
	isStream bool // of events, with a message on a line. Otherwise all is one message.

	unread []byte
	err    error
}

func (b *messageBody) Read(data []byte) (int, error) {
	if len(b.unread) == 0 && b.err == nil {
		b.unread, b.err = b.next()
	}
	if len(b.unread) == 0 {
		return 0, b.err
	}
	n := copy(data, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *messageBody) next() (message []byte, _ error) {
	for {
		part, err := b.source.ReadSlice('\n')
		switch message = append(message, part...); {
		case len(message) > maxMessage && b.isStream:
			return message, nil // for the SDK to measure without its framing
		case len(message) > maxMessage:
			return nil, errTooLarge
		case errors.Is(err, bufio.ErrBufferFull), err == nil && !b.isStream:
		default:
			return quoteLongIntegers(message), err
		}
	}
}
