package rpc

import (
	"context"
	"sync"
)

// A sender waits while this many bytes are queued. Replies and calls have more
// room than notifications, so that a flood of output cannot stop the reader,
// which must still hear "interrupt" and the end of input.
const (
	frameRoom        = 128 << 10
	notificationRoom = 256 << 10
	replyRoom        = 8 << 20
	signalRoom       = 2 * MaxMessageSize
)

// An outbox queues messages for the one goroutine that writes them.
type outbox struct {
	mu     sync.Mutex
	queued batch
	taken  chan struct{} // closed when the writer takes the queue; nil if no sender waits
	closed bool

	wake chan struct{} // holds a token when the writer has work
}

// A batch is messages laid end to end.
type batch struct {
	data []byte
	ends []int
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

// put waits until fewer than room bytes are queued, and adds what encode appends.
func (o *outbox) put(ctx context.Context, room int, encode func([]byte) []byte) error {
	o.mu.Lock()
	for len(o.queued.data) >= room && !o.closed {
		if o.taken == nil {
			o.taken = make(chan struct{})
		}
		taken := o.taken
		o.mu.Unlock()
		select {
		case <-taken:
		case <-ctx.Done():
			return ctx.Err()
		}
		o.mu.Lock()
	}
	defer o.mu.Unlock()
	if o.closed {
		return ErrClosed
	}
	data := encode(o.queued.data)
	if len(data)-len(o.queued.data) > MaxMessageSize {
		return ErrTooLarge
	}
	o.queued = batch{data, append(o.queued.ends, len(data))}
	o.wakeWriter()
	return nil
}

// close refuses further messages. Those queued are still written.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.releaseSendersLocked()
	o.wakeWriter()
}

// drain writes to t until the outbox is closed and empty.
func (o *outbox) drain(t Transport) error {
	var current batch
	var messages [][]byte
	for closed := false; !closed; {
		<-o.wake
		o.mu.Lock()
		current, o.queued, closed = o.queued, current, o.closed
		o.releaseSendersLocked()
		o.mu.Unlock()

		start := 0
		for _, end := range current.ends {
			messages, start = append(messages, current.data[start:end:end]), end
		}
		if len(messages) > 0 {
			if err := t.WriteMessages(messages...); err != nil {
				return err
			}
		}
		clear(messages)
		messages, current = messages[:0], batch{reusable(current.data), current.ends[:0]}
	}
	return nil
}

func (o *outbox) wakeWriter() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) releaseSendersLocked() {
	if o.taken != nil {
		close(o.taken)
		o.taken = nil
	}
}
