package rpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.lsp.dev/jsonrpc2"
)

// stream is a Conn as jsonrpc2 sees it. Left alone, jsonrpc2 would end the
// connection on bad input, and drop the replies that follow the end of input.
type stream struct {
	conn    *Conn
	spliced []byte
}

func (s *stream) Read(context.Context) (jsonrpc2.Message, int64, error) {
	c := s.conn
	if r := c.replied; r != nil {
		c.replied = nil
		r.finish()
	}
	for c.open.Err() == nil {
		frame, err := c.transport.ReadMessage()
		if err == nil && c.routes.Frames != nil && IsFrame(frame) {
			if err = s.passFrame(frame); err == nil {
				continue
			}
			if breaker, ok := c.transport.(interface{ Break(error) }); ok {
				breaker.Break(err) // so that it gives this as the reason for its end
			}
		}
		if err == nil {
			var message jsonrpc2.Message
			if message, err = s.decode(frame); err == nil {
				return message, int64(len(frame)), nil
			}
		}
		bad, ok := errors.AsType[*BadMessage](err)
		if !ok {
			return nil, 0, s.inputEnded(err)
		}
		if failure := s.refuse(bad); failure != nil {
			return failure, 0, nil
		}
	}
	return nil, 0, ErrClosed
}

func (s *stream) passFrame(message []byte) error {
	body, err := frameBody(message)
	if err != nil {
		return err
	}
	return s.conn.routes.Frames(body)
}

func (s *stream) decode(frame []byte) (jsonrpc2.Message, error) {
	const version = `{"jsonrpc":"2.0",`
	whole := frame
	if s.conn.options.Dialect == ExecServer && bytes.HasPrefix(frame, []byte("{")) && !bytes.HasPrefix(frame, []byte(version)) {
		s.spliced = append(append(reusable(s.spliced), version...), frame[1:]...)
		whole = s.spliced
	}
	message, err := jsonrpc2.DecodeMessage(whole)
	switch {
	case err == nil:
		return message, nil
	case jsontext.Value(frame).IsValid():
		err = fmt.Errorf("%w: %s", errNotMessage, excerpt(frame))
	default:
		err = fmt.Errorf("not valid JSON: %s", excerpt(frame))
	}
	return nil, &BadMessage{Cause: err, Head: frame}
}

var errNotMessage = errors.New("not a single JSON-RPC 2.0 message")

// refuse answers bad input. If that was a response, it returns a failure to end our own call with.
func (s *stream) refuse(bad *BadMessage) jsonrpc2.Message {
	c := s.conn
	c.options.Log.Debug("bad input", "error", bad)
	id, isResponse := identify(bad.Head)
	if isResponse {
		return jsonrpc2.NewResponse(id, nil, jsonrpc2.Errorf(jsonrpc2.InternalError, "unreadable response: %v", bad))
	}
	code := jsonrpc2.InvalidRequest
	if !errors.Is(bad, ErrTooLarge) && !errors.Is(bad, errNotMessage) {
		id = jsonrpc2.ID{}
		if c.options.Dialect != ExecServer {
			code = jsonrpc2.ParseError
		}
	}
	if !id.IsValid() && c.options.Dialect == ExecServer {
		id = jsonrpc2.NewNumberID(-1)
	}
	_ = c.outbox.put(c.open, replyRoom, func(out []byte) []byte {
		return jsonrpc2.AppendResponse(out, id, nil, jsonrpc2.NewError(code, bad.Error()))
	})
	return nil
}

// identify reads what it can from the start of a bad message.
func identify(head []byte) (id jsonrpc2.ID, isResponse bool) {
	decoder := jsontext.NewDecoder(bytes.NewReader(head[:min(len(head), bufferSize)]))
	if token, _ := decoder.ReadToken(); token.Kind() != '{' {
		return id, false
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() != '"' {
			return id, isResponse
		}
		name := token.String()
		isResponse = isResponse || name == "result" || name == "error"
		if value, err := decoder.ReadValue(); err != nil {
			return id, isResponse
		} else if name == "id" {
			id = parseID(value)
		}
	}
}

func parseID(value jsontext.Value) jsonrpc2.ID {
	if number, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return jsonrpc2.NewNumberID(number)
	}
	if text, err := jsontext.AppendUnquote(nil, value); err == nil {
		return jsonrpc2.NewStringID(string(text))
	}
	return jsonrpc2.ID{}
}

// inputEnded lets running handlers reply, closes the connection, and returns what pending calls fail with.
func (s *stream) inputEnded(cause error) error {
	c := s.conn
	if c.open.Err() != nil {
		return ErrClosed
	}
	c.stopWork()
	replied := make(chan struct{})
	go func() {
		c.async.Wait()
		close(replied)
	}()
	awaitBriefly(replied)
	c.end(cause)
	if errors.Is(cause, io.EOF) {
		return ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrClosed, cause)
}

func (s *stream) Write(ctx context.Context, message jsonrpc2.Message) (int64, error) {
	err := s.conn.outbox.put(ctx, replyRoom, func(out []byte) []byte { return jsonrpc2.AppendMessage(out, message) })
	if errors.Is(err, ErrTooLarge) { // only with a huge id; jsonrpc2 would take any error for a broken pipe
		return 0, nil
	}
	return 0, err
}

// Close has nothing to do: the Conn closes the transport itself, without waiting for jsonrpc2.
func (*stream) Close() error { return nil }
