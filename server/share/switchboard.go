package share

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.lsp.dev/protocol"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/version"
	"agent-sidecar/internal/wire"
)

// A Switchboard is the Transport to an editor. It takes out the messages about
// threads that other sidecars run, and mixes in what those have to say.
//
// It works below JSON-RPC's calls, because the protocol promises an order between replies and events.
type Switchboard struct {
	writer
	directory Directory
	client    *Client // nil until Enable; only the reader sets it
	lastID    atomic.Int64

	mu    sync.Mutex // guards links, and what they keep
	links map[*link]bool
}

// A Client is what a Switchboard has to know of its editor.
type Client struct {
	// Initialize is the params of that request.
	Initialize any
	// Buffers yields the notifications that tell a sidecar of the buffers that are open now.
	Buffers iter.Seq2[string, any]
	// IsElsewhere reports whether another process has the thread open.
	IsElsewhere func(threadID string) bool
}

// A writer lets several goroutines write to a Transport.
type writer struct {
	transport rpc.Transport
	writing   sync.Mutex
}

// WriteMessages implements rpc.Transport.
func (w *writer) WriteMessages(messages ...[]byte) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	return w.transport.WriteMessages(messages...)
}

// NewSwitchboard returns one that changes nothing until Enable.
func NewSwitchboard(editor rpc.Transport, directory Directory) *Switchboard {
	return &Switchboard{writer: writer{transport: editor}, directory: directory, links: map[*link]bool{}}
}

// Enable must be called by an ordered handler.
func (b *Switchboard) Enable(client Client) { b.client = &client }

// ReadMessage implements rpc.Transport.
func (b *Switchboard) ReadMessage() ([]byte, error) {
	for {
		data, err := b.transport.ReadMessage()
		if err != nil || b.client == nil || !b.divert(data) {
			return data, err
		}
	}
}

// Close implements rpc.Transport.
func (b *Switchboard) Close() error {
	b.HangUp()
	return b.transport.Close()
}

// HangUp leaves the threads of other sidecars, for an editor that is closing.
func (b *Switchboard) HangUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.links {
		clear(l.threads)
		l.close()
	}
}

// AskAll makes a request of each sidecar that knows the editor's buffers, and waits for the answers.
func (b *Switchboard) AskAll(ctx context.Context, method string, params any) {
	for _, l := range b.allLinks() {
		_ = l.call(ctx, method, params) // one that has gone has nothing to add
	}
}

func (b *Switchboard) allLinks() []*link {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.links))
}

// divert reports whether a message has been dealt with, and is not for this sidecar.
func (b *Switchboard) divert(data []byte) bool {
	links := b.allLinks()
	if len(links) == 0 && !bytes.Contains(data, []byte("resume")) {
		return false
	}
	switch m, ok := parse(data); {
	case !ok:
		return false
	case m.Method == "":
		return b.answer(m)
	case m.ID != nil:
		return b.request(m, data)
	case strings.HasPrefix(m.Method, "textDocument/"), m.Method == string(wire.BufferState), m.Method == protocol.MethodCancelRequest:
		for _, l := range links {
			l.send(data)
		}
	}
	return false
}

// answer passes the editor's response to the peer that asked.
func (b *Switchboard) answer(m message) bool {
	for _, l := range b.allLinks() {
		b.mu.Lock()
		theirs, asked := l.asked[string(m.ID)]
		delete(l.asked, string(m.ID))
		b.mu.Unlock()
		if asked {
			m.ID = theirs
			l.send(m.encode())
			return true
		}
	}
	return false
}

// request passes a request to the peer that has its thread. A fork is made here, from the stored thread.
func (b *Switchboard) request(m message, data []byte) bool {
	threadID := m.subject().ThreadID
	if threadID == "" || m.Method == string(wire.ThreadFork) {
		return false
	}
	defer b.closeUnused()
	if m.Method == string(wire.ThreadResume) {
		var refused *thread.Error
		if threadID, refused = b.locate(threadID); refused != nil {
			_ = b.WriteMessages(refusal(m.ID, refused)) // the reader finds out if the editor has gone
			return true
		}
	}
	b.mu.Lock()
	l := b.linkOfLocked(threadID)
	if l != nil {
		l.pending[string(m.ID)] = nil
		if m.Method == string(wire.ThreadClose) || m.Method == string(wire.ThreadDelete) {
			delete(l.threads, threadID)
		}
	}
	b.mu.Unlock()
	if l != nil {
		l.send(data)
	}
	return l != nil
}

func (b *Switchboard) linkOfLocked(threadID string) *link {
	for l := range b.links {
		if l.threads[threadID] {
			return l
		}
	}
	return nil
}

// locate finds out afresh who has a thread, and returns its whole id. If no peer does, this sidecar will say why.
func (b *Switchboard) locate(prefix string) (threadID string, _ *thread.Error) {
	var holder *link
	threadID = prefix
	if peer, id, found := b.findHolder(prefix); found && peer.AgentProtocol != wire.Version {
		return "", &thread.Error{Kind: thread.Locked, Cause: fmt.Errorf(
			"thread %s is open in agent-sidecar %.40s (process %d), whose protocol differs from that of this one, %s; use that version to attach, or fork the thread",
			id, peer.Version, peer.Pid, version.Version)}
	} else if found {
		threadID, holder = id, b.linkTo(peer)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier := b.linkOfLocked(threadID); earlier != nil {
		delete(earlier.threads, threadID)
	}
	if holder != nil && !holder.ended {
		holder.threads[threadID], b.links[holder] = true, true
	}
	return threadID, nil
}

// findHolder has a little patience with a lock that no peer owns up to, as while one opens, closes or deletes
// the thread. That is just when clients resume it, having been told that it is stale.
func (b *Switchboard) findHolder(prefix string) (_ Peer, threadID string, found bool) {
	const patience, pause = 500 * time.Millisecond, 20 * time.Millisecond
	for deadline := time.Now().Add(patience); b.client.IsElsewhere(prefix); time.Sleep(pause) {
		if peer, id, found := b.directory.find(context.Background(), prefix); found || time.Now().After(deadline) {
			return peer, id, found
		}
	}
	return Peer{}, "", false
}

// linkTo returns nil if the peer has just gone. A link without threads is about to close, and so is not used again.
func (b *Switchboard) linkTo(peer Peer) *link {
	b.mu.Lock()
	for l := range b.links {
		if l.peer.socket == peer.socket && len(l.threads) > 0 {
			b.mu.Unlock()
			return l
		}
	}
	b.mu.Unlock()
	l, _ := b.dial(peer)
	return l
}

// closeUnused lets a peer that has stayed behind exit.
func (b *Switchboard) closeUnused() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for l := range b.links {
		if len(l.threads)+len(l.pending) == 0 {
			l.close()
		}
	}
}
