package rpc

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxNoise is how much text NoisyLines skips before the first message.
const MaxNoise = 64 << 10

// Lines returns a Transport of one message per line (NDJSON). Blank lines are skipped.
// A frame gives its own length, and has no line end.
func Lines(r io.ReadCloser, w io.WriteCloser) Transport {
	return &lines{pipes: newPipes(r, w)}
}

// NoisyLines is Lines for a peer that was started through a shell, whose
// start-up files may print up to MaxNoise bytes before the first message.
func NoisyLines(r io.ReadCloser, w io.WriteCloser) Transport {
	return &lines{pipes: newPipes(r, w), noisy: true}
}

type lines struct {
	pipes
	long     []byte // a line that did not fit in the reader's buffer
	skipping bool   // within the rest of an oversized line
	noisy    bool   // still before the first message
	noise    int
}

func (l *lines) ReadMessage() ([]byte, error) {
	for {
		line, err := l.readLine()
		if err != nil {
			return nil, err
		}
		if string(line) == frameMark && !l.noisy {
			return l.readFrame()
		}
		if l.noisy {
			if line, err = l.dropNoise(line); err != nil {
				return nil, err
			}
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
			return line, nil
		}
	}
}

// readFrame reads the rest of a frame whose mark has been read.
func (l *lines) readFrame() ([]byte, error) {
	length, err := l.in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := int64(frameHeader) + int64(binary.BigEndian.Uint32(length))
	if size > MaxMessageSize {
		return nil, ErrDamagedFrame
	}
	l.long = append(slices.Grow(l.long[:0], int(size)), frameMark...)[:size]
	_, err = io.ReadFull(l.in, l.long[len(frameMark):])
	return l.long, err
}

func (l *lines) readLine() ([]byte, error) {
	l.long = reusable(l.long)
	for {
		part, err := l.in.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case err != nil && !more && (!errors.Is(err, io.EOF) || len(l.long)+len(part) == 0):
			return nil, err
		case l.skipping:
			l.skipping = more
		case len(l.long)+len(bytes.TrimRight(part, "\r\n")) > MaxMessageSize:
			l.skipping = more
			return nil, &BadMessage{Cause: ErrTooLarge, Head: l.long[:bufferSize]}
		case !more && len(l.long) == 0:
			return part, nil
		default:
			l.grow(len(part))
			if l.long = append(l.long, part...); !more {
				return l.long, nil
			}
		}
	}
}

// grow makes room in steps of four, where append's 1.25 would copy a large line five times over.
func (l *lines) grow(n int) {
	if need := len(l.long) + n; need > cap(l.long) {
		l.long = append(make([]byte, 0, min(4*need, MaxMessageSize+bufferSize)), l.long...)
	}
}

// dropNoise returns the message that ends the line, if one does: noise need not end in a newline.
func (l *lines) dropNoise(line []byte) ([]byte, error) {
	if start := bytes.IndexByte(line, '{'); start >= 0 && jsontext.Value(line[start:]).IsValid() {
		l.noisy = false
		return line[start:], nil
	}
	if l.noise += len(line); l.noise > MaxNoise {
		return nil, fmt.Errorf("over %d KiB of other output came before the first message, such as %s", MaxNoise>>10, excerpt(line))
	}
	return nil, nil
}

func (l *lines) WriteMessages(messages ...[]byte) error {
	for _, message := range messages {
		if IsFrame(message) {
			_, _ = l.out.Write(message)
			continue
		}
		if bytes.IndexByte(message, '\n') >= 0 { // in JSON it can only be spacing
			message = bytes.ReplaceAll(message, []byte("\n"), []byte(" "))
		}
		_, _ = l.out.Write(message) // Flush reports the error
		_ = l.out.WriteByte('\n')
	}
	return l.out.Flush()
}
