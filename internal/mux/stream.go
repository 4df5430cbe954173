// Package mux carries any number of two-way byte streams over one ordered link.
//
// Two windows limit a writer. Each stream has one that its reader opens, so a slow
// reader holds up no other stream and memory stays bounded. The link has one that
// follows its delay, so bulk data never forms a queue ahead of other messages.
package mux

import (
	"context"
	"errors"
	"io"
	"sync"
)

// A stream's window doubles from firstWindow to MaxWindow for as long as its reader keeps up.
const (
	firstWindow = 256 << 10
	// MaxWindow is the most that one end of a stream holds unread.
	MaxWindow = 8 << 20
	// pipeWindow takes its place within a process, where there is no delay to bridge.
	pipeWindow = 512 << 10
)

var errOverrun = errors.New("the peer wrote more to a stream than its window allows")

// A peer is the other end of a stream, in this process or across a link.
type peer interface {
	// deliver passes on the start of data, and returns how much.
	deliver(ctx context.Context, data []byte) (int, error)
	grant(credit int)
	endInput()
	hangUp(cause error)
}

// A Stream is one end of a two-way byte stream. One goroutine may read while
// another writes; Close and Abort may come from any, and unblock both.
type Stream struct {
	peer   peer
	ctx    context.Context // ends when either end has closed; writes fail with its cause
	cancel context.CancelCauseFunc

	mu      sync.Mutex // guards the rest
	changed sync.Cond

	unread   queue
	inputErr error // what follows unread
	window   int
	growsTo  int
	consumed int  // read, and not yet granted again
	starved  bool // a Read is waiting
	shortcut func(data []byte) int

	credit      int
	writeClosed bool
	closed      bool
}

func newStream(other peer, growsTo int) *Stream {
	s := &Stream{peer: other, window: firstWindow, growsTo: growsTo, credit: firstWindow}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.changed.L = &s.mu
	return s
}

// Pipe returns the two ends of a stream within this process.
func Pipe() (*Stream, *Stream) {
	a, b := newStream(nil, pipeWindow), newStream(nil, pipeWindow)
	a.peer, b.peer = b, a
	return a, b
}

// Context ends when either end has closed the stream, or the link has broken. Its cause says why.
func (s *Stream) Context() context.Context { return s.ctx }

// ExpectBulk opens the window at once to what a link can have in flight, which otherwise takes some round trips.
func (s *Stream) ExpectBulk() {
	s.mu.Lock()
	growth := max(sshWindow+firstWindow-s.window, 0)
	s.window += growth
	s.mu.Unlock()
	s.peer.grant(growth)
}

// Shortcut is for a reader that only passes data on. While its Read waits, arriving data goes to take,
// which spares two copies and a wake-up. take must not wait, and returns how much it took. Read gets the rest.
func (s *Stream) Shortcut(take func(data []byte) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shortcut = take
}

// Read returns all that the peer wrote, and then io.EOF or the cause that ended the stream.
func (s *Stream) Read(buffer []byte) (int, error) {
	s.mu.Lock()
	for s.unread.size == 0 && s.inputErr == nil {
		s.starved = true
		s.changed.Wait()
		s.starved = false
	}
	if s.unread.size == 0 {
		defer s.mu.Unlock()
		return 0, s.inputErr
	}
	n := s.unread.take(buffer)
	credit := s.consumeLocked(n)
	s.mu.Unlock()
	if credit > 0 {
		s.peer.grant(credit)
	}
	return n, nil
}

// consumeLocked returns the credit that the peer is due, which is handed out in portions.
func (s *Stream) consumeLocked(n int) (credit int) {
	if s.consumed += n; s.consumed < s.window/8 || s.inputErr != nil {
		return 0
	}
	credit, s.consumed = s.consumed, 0
	if s.unread.size < s.window/4 {
		growth := min(credit, s.growsTo-s.window)
		s.window += growth
		credit += growth
	}
	return credit
}

// Write waits while a window is full. It fails with io.ErrClosedPipe after a clean
// close of either end, and otherwise with the cause that ended the stream.
func (s *Stream) Write(data []byte) (written int, err error) {
	for written < len(data) {
		credit, err := s.awaitCredit()
		if err != nil {
			return written, err
		}
		n, err := s.peer.deliver(s.ctx, data[written:min(written+credit, len(data))])
		if err != nil {
			<-s.ctx.Done() // a link that cannot send is about to end its streams, with a better cause
			return written, context.Cause(s.ctx)
		}
		s.grant(-n)
		written += n
	}
	return written, nil
}

func (s *Stream) awaitCredit() (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.credit <= 0 && s.ctx.Err() == nil {
		s.changed.Wait()
	}
	if s.writeClosed {
		return 0, io.ErrClosedPipe
	}
	return s.credit, context.Cause(s.ctx)
}

// CloseWrite lets the peer read io.EOF. This end can still read.
func (s *Stream) CloseWrite() error {
	s.mu.Lock()
	s.writeClosed = true
	s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.peer.endInput()
	}
	return nil
}

// Close ends the stream. The peer reads what was written, and then io.EOF.
func (s *Stream) Close() error {
	s.Abort(nil)
	return nil
}

// Abort ends the stream. The peer reads what was written, and then cause. With nil it is Close.
func (s *Stream) Abort(cause error) {
	s.mu.Lock()
	first, connected := !s.closed, s.ctx.Err() == nil
	if first {
		s.closed, s.unread, s.inputErr = true, queue{}, orClosedPipe(cause)
		s.cancel(s.inputErr)
		s.changed.Broadcast()
	}
	s.mu.Unlock()
	if first && connected {
		s.peer.hangUp(cause)
	}
}

// AbortWith aborts the stream when ctx ends.
func (s *Stream) AbortWith(ctx context.Context) {
	stop := context.AfterFunc(ctx, func() { s.Abort(context.Cause(ctx)) })
	context.AfterFunc(s.ctx, func() { stop() })
}

func orClosedPipe(cause error) error {
	if cause == nil {
		return io.ErrClosedPipe
	}
	return cause
}

// The methods below are what the other end does to this one.

func (s *Stream) deliver(_ context.Context, data []byte) (int, error) {
	s.mu.Lock()
	credit, err := s.deliverLocked(data)
	s.mu.Unlock()
	if err != nil {
		return 0, err
	} else if credit > 0 {
		s.peer.grant(credit)
	}
	return len(data), nil
}

func (s *Stream) deliverLocked(data []byte) (credit int, _ error) {
	if s.unread.size+len(data) > s.window {
		return 0, errOverrun
	} else if s.inputErr != nil {
		return 0, nil
	}
	if s.shortcut != nil && s.starved && s.unread.size == 0 {
		n := s.shortcut(data)
		data, credit = data[n:], s.consumeLocked(n)
	}
	if len(data) > 0 {
		s.unread.put(data)
		s.changed.Broadcast()
	}
	return credit, nil
}

func (s *Stream) grant(credit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credit += credit
	s.changed.Broadcast()
}

func (s *Stream) endInput() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inputErr == nil {
		s.inputErr = io.EOF
		s.changed.Broadcast()
	}
}

// hangUp lets a cause replace the io.EOF of an earlier CloseWrite, so that a late failure is not missed.
func (s *Stream) hangUp(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if s.inputErr = cause; cause == nil {
		s.inputErr = io.EOF
	}
	s.cancel(orClosedPipe(cause))
	s.changed.Broadcast()
}
