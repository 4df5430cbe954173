package rpc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// Headers returns a Transport with the Content-Length framing of LSP. After
// bad input it finds its place again at the next Content-Length header.
func Headers(r io.ReadCloser, w io.WriteCloser) Transport {
	return &headers{pipes: newPipes(r, w)}
}

const (
	lengthField = "content-length:"
	// maxField is how much of an overlong line is kept, in case a header ends it.
	maxField = 64
)

type headers struct {
	pipes
	body      []byte
	length    int  // from the header block being read; 0 if it has given none
	lost      bool // bad input has been reported, and no header has been seen since
	awaitHead bool // an oversized message was reported before any of it came
}

func (h *headers) ReadMessage() ([]byte, error) {
	h.body = reusable(h.body)
	if h.awaitHead {
		// Report it again, now with its id, so that the peer's call ends.
		h.awaitHead = false
		if first, err := h.in.Peek(1); err == nil && first[0] == '{' {
			return nil, h.tooLarge()
		}
	}
	for {
		line, err := h.readLine()
		switch {
		case errors.Is(err, io.EOF) && h.length > 0:
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		case len(line) == 0 && h.length > 0:
			return h.readBody()
		case len(line) > 0:
			if err := h.readField(line); err != nil {
				return nil, err
			}
		}
	}
}

// readLine returns the next line, or the end of it if it is very long.
func (h *headers) readLine() ([]byte, error) {
	var tail []byte
	line, err := h.in.ReadSlice('\n')
	for errors.Is(err, bufio.ErrBufferFull) {
		tail = append(tail[:0], line[len(line)-maxField:]...)
		line, err = h.in.ReadSlice('\n')
	}
	if tail != nil {
		line = append(tail, line...)
	}
	return bytes.TrimSpace(line), err
}

func (h *headers) readField(line []byte) error {
	before, length := cutLength(line)
	name, _, hasColon := bytes.Cut(line, []byte(":"))
	if length == 0 && hasColon && bytes.EqualFold(name, []byte("content-type")) {
		return nil
	}
	if length == 0 && h.length > 0 && hasColon && line[0] != '{' {
		return nil // some other header
	}
	reported := h.lost
	h.length, h.lost = length, length == 0
	if reported || length > 0 && len(before) == 0 {
		return nil
	}
	return &BadMessage{Cause: fmt.Errorf("expected a Content-Length header with a positive number, got %s", excerpt(line)), Head: line}
}

// cutLength splits a line that ends in a Content-Length header. Whatever comes
// before it is left over from a message that was longer than it said.
func cutLength(line []byte) (before []byte, length int) {
	end := bytes.LastIndexByte(line, ':') + 1
	start := end - len(lengthField)
	if start < 0 || !bytes.EqualFold(line[start:end], []byte(lengthField)) {
		return line, 0
	}
	n, err := strconv.ParseUint(string(bytes.TrimSpace(line[end:])), 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return line, 0
	}
	return bytes.TrimPrefix(line[:start], []byte("\ufeff")), int(n)
}

func (h *headers) readBody() ([]byte, error) {
	length := h.length
	h.length = 0
	if length > MaxMessageSize {
		h.lost, h.awaitHead = true, h.in.Buffered() == 0
		return nil, h.tooLarge()
	}
	h.body = slices.Grow(h.body, length)[:length]
	if _, err := io.ReadFull(h.in, h.body); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	return h.body, nil
}

func (h *headers) tooLarge() error {
	head, _ := h.in.Peek(h.in.Buffered())
	return &BadMessage{Cause: ErrTooLarge, Head: head}
}

func (h *headers) WriteMessages(messages ...[]byte) error {
	for _, message := range messages {
		header := append(h.out.AvailableBuffer(), "Content-Length: "...)
		header = strconv.AppendInt(header, int64(len(message)), 10)
		_, _ = h.out.Write(append(header, "\r\n\r\n"...)) // Flush reports the error
		_, _ = h.out.Write(message)
	}
	return h.out.Flush()
}
