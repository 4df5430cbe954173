package rpc_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agent-sidecar/internal/rpc"
)

type framing func(io.ReadCloser, io.WriteCloser) rpc.Transport

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

// readAll lists the messages in the input, with "!" for each bad one, and the error that ended it.
func readAll(frame framing, input io.Reader) (messages []string, err error) {
	transport := frame(io.NopCloser(input), new(buffer))
	for {
		message, err := transport.ReadMessage()
		switch {
		case errors.As(err, new(*rpc.BadMessage)):
			messages = append(messages, "!")
		case err != nil:
			return messages, err
		default:
			messages = append(messages, string(message))
		}
	}
}

func TestFraming(t *testing.T) {
	const good = "Content-Length: 2\r\n\r\n{}"
	long := strings.Repeat("x", 64<<10-5)
	for name, c := range map[string]struct {
		frame       framing
		input, want string
	}{
		"headers":              {rpc.Headers, good + "\r\n" + good, "{} {}"},
		"headers as typed":     {rpc.Headers, "\ufeffcontent-length:2\nX-Other: 1\n\n{}Content-Type: a\r\n" + good, "{} {}"},
		"no header":            {rpc.Headers, "{\"id\":1}\nmore\n" + good, "! {}"},
		"bad length":           {rpc.Headers, "Content-Length: -2\r\n\r\n{}" + good, "! {}"},
		"length too short":     {rpc.Headers, "Content-Length: 1\r\n\r\n{}" + good, "{ ! {}"},
		"header across buffer": {rpc.Headers, long + good, "! {}"},
		"false huge length":    {rpc.Headers, "Content-Length: 99999999999999999999\r\n\r\n" + good, "! {}"},
		"lines":                {rpc.Lines, "{}\r\n\n \n[]", "{} []"},
		"long line":            {rpc.Lines, long + long + "\n{}\n", long + long + " {}"},
		"noise":                {rpc.NoisyLines, "Welcome {you}\n\nprompt$ {}\nlater\n", "{} later"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, input := range []io.Reader{strings.NewReader(c.input), iotest.OneByteReader(strings.NewReader(c.input))} {
				messages, err := readAll(c.frame, input)
				assert.ErrorIs(t, err, io.EOF)
				assert.Equal(t, c.want, strings.Join(messages, " "))
			}
		})
	}
}

func TestSizeLimitIsExact(t *testing.T) {
	body := bytes.Repeat([]byte("x"), rpc.MaxMessageSize+1)
	for name, frame := range map[string]framing{"headers": rpc.Headers, "lines": rpc.Lines} {
		t.Run(name, func(t *testing.T) {
			r, w := io.Pipe()
			transport := frame(r, w)
			defer transport.Close()
			go func() { _ = transport.WriteMessages(body[1:], body, []byte("{}")) }()

			message, err := transport.ReadMessage()
			require.NoError(t, err)
			assert.Len(t, message, rpc.MaxMessageSize)
			_, err = transport.ReadMessage()
			assert.ErrorIs(t, err, rpc.ErrTooLarge)
			message, err = transport.ReadMessage()
			require.NoError(t, err)
			assert.Equal(t, "{}", string(message))
		})
	}
}

func TestTruncatedBodyIsNotACleanEnd(t *testing.T) {
	_, err := readAll(rpc.Headers, strings.NewReader("Content-Length: 5\r\n\r\n"))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestNoiseIsBounded(t *testing.T) {
	_, err := readAll(rpc.NoisyLines, strings.NewReader(strings.Repeat("motd\n", rpc.MaxNoise/5+1)+"{}\n"))
	assert.ErrorContains(t, err, `over 64 KiB of other output came before the first message, such as "motd\n"`)
}

// Whatever comes first, reading ends, and a message after it and a line break is found.
func FuzzFraming(f *testing.F) {
	for _, seed := range []string{"", "{}", "Content-Length: 1\r\n\r\n{}", "Content-Length: 999999999\r\n\r\n{", "a: b\n\n\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, junk []byte) {
		const last = `{"last":true}`
		messages, err := readAll(rpc.Lines, strings.NewReader(fmt.Sprintf("%s\n%s\n", junk, last)))
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, last, messages[len(messages)-1])

		messages, err = readAll(rpc.Headers, strings.NewReader(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", junk, len(last), last)))
		require.Error(t, err)
		if !bytes.Contains(bytes.ToLower(junk), []byte("content-length")) { // which may claim what follows
			require.Equal(t, last, messages[len(messages)-1])
		}

		if len(junk) > 0 {
			var wire buffer
			require.NoError(t, rpc.Headers(&wire, &wire).WriteMessages(junk, junk))
			messages, _ = readAll(rpc.Headers, &wire)
			require.Equal(t, []string{string(junk), string(junk)}, messages)
		}
	})
}
