package share

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.lsp.dev/protocol"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/unixsocket"
	"agent-sidecar/internal/wire"
)

// peerWait is how long another sidecar may take to say what it has, or to read a message.
const peerWait = 10 * time.Second

// A link is a Switchboard's connection to one other sidecar.
type link struct {
	board  *Switchboard
	peer   Peer
	stream *net.UnixConn
	writer

	// board.mu guards the rest. The keys are ids, as JSON.
	threads map[string]bool
	// pending are the requests that the peer has yet to answer. Those of the editor have no channel.
	pending map[string]chan<- message
	// asked has the peer's own id of each request that the editor has yet to answer.
	asked map[string]jsontext.Value
	ended bool
}

// dial connects as the editor would have, and tells the peer of its buffers.
func (b *Switchboard) dial(peer Peer) (*link, error) {
	stream, err := unixsocket.Dial(peer.socket)
	if err != nil {
		return nil, err
	}
	l := &link{
		board: b, peer: peer, stream: stream, writer: writer{transport: rpc.Headers(stream, stream)},
		threads: map[string]bool{}, pending: map[string]chan<- message{}, asked: map[string]jsontext.Value{},
	}
	go l.read()
	ctx, cancel := context.WithTimeout(context.Background(), peerWait)
	defer cancel()
	if err := l.call(ctx, protocol.MethodInitialize, b.client.Initialize); err != nil {
		l.close()
		return nil, err
	}
	for method, params := range b.client.Buffers {
		l.send(notification(method, params))
	}
	return l, nil
}

// send gives the link up if the peer does not read, which would otherwise hold up the editor's own threads.
func (l *link) send(data []byte) {
	_ = l.stream.SetWriteDeadline(time.Now().Add(peerWait))
	if l.WriteMessages(data) != nil {
		l.close()
	}
}

func (l *link) close() { _ = l.stream.Close() }

// call makes a request of the Switchboard's own.
func (l *link) call(ctx context.Context, method string, params any) error {
	id, reply := l.board.newID(), make(chan message, 1)
	if !l.expect(id, reply) {
		return rpc.ErrClosed
	}
	l.send(message{ID: id, Method: method, Params: encode(params)}.encode())
	select {
	case m, answered := <-reply:
		if !answered {
			return rpc.ErrClosed
		} else if m.Error != nil {
			return fmt.Errorf("%s: %s", method, m.Error)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *link) expect(id jsontext.Value, reply chan<- message) bool {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	if !l.ended {
		l.pending[string(id)] = reply
	}
	return !l.ended
}

// read passes the peer's messages on in order, so that events stay on their side of each reply.
func (l *link) read() {
	defer l.end()
	for {
		data, err := l.transport.ReadMessage()
		if errors.As(err, new(*rpc.BadMessage)) {
			continue
		} else if err != nil {
			return
		}
		if data = l.translate(data); data != nil && l.board.WriteMessages(data) != nil {
			return
		}
		l.board.closeUnused()
	}
}

// translate gives the peer's requests ids that no other sidecar uses. It returns nil for what is not for the editor.
func (l *link) translate(data []byte) []byte {
	m, ok := parse(data)
	b := l.board
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !ok:
		return nil
	case m.Method == "":
		reply := l.pending[string(m.ID)]
		if delete(l.pending, string(m.ID)); reply != nil {
			reply <- m
			return nil
		}
	case m.ID != nil:
		id := b.newID()
		l.asked[string(id)], m.ID = m.ID, id
		return m.encode()
	case m.Method == protocol.MethodCancelRequest:
		for id, theirs := range l.asked {
			if string(theirs) == string(m.subject().ID) {
				return notification(m.Method, subject{ID: jsontext.Value(id)})
			}
		}
		return nil
	}
	return data
}

// end leaves the editor with no request that waits, in either direction, and has it resume the peer's threads.
func (l *link) end() {
	l.close()
	b := l.board
	b.mu.Lock()
	delete(b.links, l)
	l.ended = true
	var farewell [][]byte
	gone := &thread.Error{Kind: thread.NotFound, Cause: errors.New("the sidecar that ran this thread has gone; resume the thread")}
	for id, reply := range l.pending {
		if reply != nil {
			close(reply)
		} else {
			farewell = append(farewell, refusal(jsontext.Value(id), gone))
		}
	}
	for id := range l.asked {
		farewell = append(farewell, notification(protocol.MethodCancelRequest, subject{ID: jsontext.Value(id)}))
	}
	for id := range l.threads {
		farewell = append(farewell, notification(wire.ThreadStale, thread.Stale{ThreadID: id}))
	}
	b.mu.Unlock()
	_ = b.WriteMessages(farewell...) // the editor may have gone first
}

// newID returns a string, where sidecars and most editors count with numbers.
func (b *Switchboard) newID() jsontext.Value {
	return encode("shared-" + strconv.FormatInt(b.lastID.Add(1), 10))
}
