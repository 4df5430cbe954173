package mux

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"
)

// MaxStreams is how many streams may be open on one link.
const MaxStreams = 1024

// A frame is its type, a stream's id in eight bytes, and a payload.
const (
	openFrame   = 'o' // the payload says what the stream is for
	dataFrame   = 'd'
	creditFrame = 'w' // four bytes: how much more the receiver of this frame may write
	endFrame    = 'e' // the sender will write no more
	closeFrame  = 'c' // the stream is over; a payload is the cause
	pingFrame   = 'p' // belongs to no stream, and is answered at once
	pongFrame   = 'q'

	headSize = 9
)

var (
	errTooMany  = fmt.Errorf("the link has reached its limit of %d streams", MaxStreams)
	errBadFrame = errors.New("the peer sent a frame that makes no sense")
)

// Options join a Link to its connection.
type Options struct {
	// Send queues a frame of head and then data. Without data it must not wait.
	// Once it has failed for another reason than ctx, the owner calls Close.
	Send func(ctx context.Context, head, data []byte) error
	// Accept is handed each stream that the peer opens, and must not wait. The request
	// is valid until it returns. Only one end of a link has it, and only the other calls Open.
	Accept func(stream *Stream, request []byte)
	// EncodeCause and DecodeCause carry the cause of an Abort.
	EncodeCause func(error) []byte
	DecodeCause func([]byte) error
}

// A Link is one end of a connection's streams. It starts no goroutine.
type Link struct {
	options Options
	turn    chan struct{} // held by the writer that sends next; the others queue in order
	opened  chan struct{} // holds a token when the window may have room again

	mu      sync.Mutex // guards the rest; held while sending what must not be overtaken
	streams map[uint64]*Stream
	lastID  uint64
	window  window
	err     error
}

// NewLink returns a Link without streams.
func NewLink(options Options) *Link {
	return &Link{
		options: options, turn: make(chan struct{}, 1), opened: make(chan struct{}, 1),
		streams: map[uint64]*Stream{}, window: newWindow(),
	}
}

// Open returns a new stream without waiting for the peer, whose refusal comes as the stream's end.
func (l *Link) Open(request []byte) (*Stream, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	stream, err := l.addLocked(l.lastID)
	if err == nil {
		l.signal(openFrame, l.lastID, request)
	}
	return stream, err
}

func (l *Link) addLocked(id uint64) (*Stream, error) {
	switch {
	case l.err != nil:
		return nil, l.err
	case len(l.streams) >= MaxStreams:
		return nil, errTooMany
	case l.window.unmeasured():
		l.pingLocked() // ahead of any data, so that it meets no queue
	}
	l.streams[id] = newStream(farEnd{l, id}, MaxWindow)
	return l.streams[id], nil
}

// Close ends every stream with cause, after what has arrived has been read.
func (l *Link) Close(cause error) {
	l.mu.Lock()
	streams := l.streams
	l.streams, l.err = nil, cause
	l.mu.Unlock()
	for _, stream := range streams {
		stream.hangUp(cause)
	}
}

// Receive takes the peer's next frame, and never waits. After an error the connection must end.
func (l *Link) Receive(frame []byte) error {
	if len(frame) < headSize {
		return errBadFrame
	}
	kind, id, payload := frame[0], binary.BigEndian.Uint64(frame[1:]), frame[headSize:]
	l.mu.Lock()
	stream := l.streams[id]
	l.mu.Unlock()
	switch {
	case kind == pingFrame:
		l.signal(pongFrame, 0, nil)
	case kind == pongFrame:
		l.receivePong()
	case kind == openFrame && stream == nil && l.options.Accept != nil:
		l.accept(id, payload)
	case kind == openFrame, kind == creditFrame && len(payload) != 4:
		return errBadFrame
	case stream == nil: // this end has closed it meanwhile
	case kind == dataFrame:
		_, err := stream.deliver(stream.ctx, payload)
		return err
	case kind == creditFrame:
		stream.grant(int(binary.BigEndian.Uint32(payload)))
	case kind == endFrame:
		stream.endInput()
	case kind == closeFrame:
		l.forget(id)
		var cause error
		if len(payload) > 0 {
			cause = l.options.DecodeCause(payload)
		}
		stream.hangUp(cause)
	}
	return nil
}

func (l *Link) accept(id uint64, request []byte) {
	l.mu.Lock()
	stream, err := l.addLocked(id)
	l.mu.Unlock()
	if err != nil {
		l.signal(closeFrame, id, l.options.EncodeCause(err))
		return
	}
	l.options.Accept(stream, request)
}

func (l *Link) forget(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.streams, id)
}

func (l *Link) receivePong() {
	l.mu.Lock()
	l.window.ponged(time.Now())
	l.mu.Unlock()
	select {
	case l.opened <- struct{}{}:
	default:
	}
}

func (l *Link) pingLocked() {
	l.window.pinged(time.Now())
	l.signal(pingFrame, 0, nil)
}

// signal sends a frame that no window holds back. If that fails, Close is about to be called.
func (l *Link) signal(kind byte, id uint64, payload []byte) {
	_ = l.options.Send(context.Background(), append(head(kind, id), payload...), nil)
}

func head(kind byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, headSize), kind), id)
}

// send waits for its turn and for room in the link's window, and sends one frame's worth of data.
func (l *Link) send(ctx context.Context, id uint64, data []byte) (int, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	size, pause := l.count(0)
	for ; size == 0 || pause > 0; size, pause = l.count(0) {
		opened, paused := l.opened, (<-chan time.Time)(nil)
		if pause > 0 {
			opened, paused = nil, time.After(pause)
		}
		select {
		case <-opened:
		case <-paused:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	size = min(size, len(data))
	if err := l.options.Send(ctx, head(dataFrame, id), data[:size]); err != nil {
		return 0, err
	}
	l.count(size)
	return size, nil
}

// count notes that n more bytes were sent, and returns the size of the next frame, which is zero
// while the window is full, and how long it has to wait.
func (l *Link) count(n int) (size int, pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.window.spend(n, now); l.window.wantsPing() {
		l.pingLocked()
	}
	return l.window.nextFrame(), l.window.pause(now)
}

// A farEnd is the end of a stream that lies across the link.
type farEnd struct {
	link *Link
	id   uint64
}

func (f farEnd) deliver(ctx context.Context, data []byte) (int, error) {
	return f.link.send(ctx, f.id, data)
}

func (f farEnd) grant(credit int) {
	f.link.signal(creditFrame, f.id, binary.BigEndian.AppendUint32(nil, uint32(credit)))
}

func (f farEnd) endInput() { f.link.signal(endFrame, f.id, nil) }

func (f farEnd) hangUp(cause error) {
	var payload []byte
	if cause != nil {
		payload = f.link.options.EncodeCause(cause)
	}
	f.link.signal(closeFrame, f.id, payload)
	f.link.forget(f.id) // only now, so that no Open overtakes the news and meets the peer's limit
}
