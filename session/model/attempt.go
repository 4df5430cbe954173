package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"time"
)

const (
	// maxReply bounds a stream that never ends.
	maxReply = 256 << 20
	// maxText is far more than any model writes, and little enough to keep and to show.
	maxText = 16 << 20
	// drainTime is how long a finished stream may take to free its connection for reuse.
	drainTime = 100 * time.Millisecond
)

var errReplyTooLarge = errors.New("it is over the limit of 16 MiB of text, or 256 MiB in all")

// attempt sends one request and reads its stream into reply.
func (c *client) attempt(ctx context.Context, body [][]byte, req *Request, reply *draft) *fault {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.idleTimeout, func() { cancel(fmt.Errorf("nothing came for %v", c.idleTimeout)) })
	defer silence.Stop()

	response, err := transport().RoundTrip(c.post(ctx, body, req))
	if err != nil {
		return c.unreachable(cause(ctx, err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || mentions(response.Header.Get("Content-Type"), "text/html", "application/json") {
		return httpFault(response)
	}

	err = c.read(&watchedReader{body: response.Body, reply: reply, silence: silence, patience: c.idleTimeout}, reply)
	reply.flush()
	if err == nil {
		silence.Reset(drainTime)
		_, _ = io.Copy(io.Discard, response.Body)
		return nil
	}
	f, ok := errors.AsType[*fault](err)
	if !ok {
		tooLarge := errors.Is(err, errEventTooLarge) || errors.Is(err, errReplyTooLarge)
		f = &fault{message: "the reply broke off: " + cause(ctx, err).Error(), transient: !tooLarge}
	}
	f.midStream = true
	return f
}

func (c *client) post(ctx context.Context, body [][]byte, req *Request) *http.Request {
	request := c.newRequest(ctx, http.MethodPost, c.format.path())
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "text/event-stream")
	if len(req.TraceID) == 32 {
		request.Header.Set("Traceparent", fmt.Sprintf("00-%s-%016x-01", req.TraceID, rand.Uint64()|1))
	}
	c.format.announce(request.Header, req.Memo.dialect)
	for _, piece := range body {
		request.ContentLength += int64(len(piece))
	}
	request.GetBody = func() (io.ReadCloser, error) {
		return io.NopCloser(new(net.Buffers(slices.Clone(body)))), nil
	}
	request.Body, _ = request.GetBody()
	return request
}

func (c *client) read(body io.Reader, reply *draft) error {
	take := c.format.reader(reply)
	for data, err := range events(body) {
		if err == nil {
			err = take(data)
		}
		if max(reply.kept, reply.shown) > maxText {
			return errReplyTooLarge
		}
		if err != nil || reply.over {
			return err
		}
	}
	if !reply.whole {
		return errors.New("the stream ended before its last event")
	}
	return nil
}

// cause prefers the reason for which ctx ended to the error that resulted.
func cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// A watchedReader hands on held deltas before it waits, and times only the wait:
// a slow editor is not a silent server.
type watchedReader struct {
	body     io.Reader
	reply    *draft
	silence  *time.Timer
	patience time.Duration
	total    int
}

func (w *watchedReader) Read(p []byte) (int, error) {
	w.reply.flush()
	w.silence.Reset(w.patience)
	n, err := w.body.Read(p)
	w.silence.Stop()
	if w.total += n; w.total > maxReply {
		return 0, errReplyTooLarge
	}
	return n, err
}
