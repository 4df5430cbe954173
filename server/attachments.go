package server

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"agent-sidecar/internal/rpc"
	"agent-sidecar/internal/thread"
	"agent-sidecar/internal/wire"
	"agent-sidecar/session"
)

// attachments holds the editor's attachment to each thread, until its last event has been sent.
type attachments struct {
	mu       sync.Mutex
	byThread map[string]attachment
}

type attachment struct {
	*session.Attachment
	open *session.Session
	// expected is set once the client has itself asked for what ends the attachment.
	expected *atomic.Bool
}

// expectEnd is for a client that is about to end these threads or, with none named, all of them.
func (as *attachments) expectEnd(threadIDs ...string) {
	for _, a := range as.all() {
		if len(threadIDs) == 0 || slices.Contains(threadIDs, a.open.ID()) {
			a.expected.Store(true)
		}
	}
}

func (as *attachments) find(threadID string) (attachment, bool) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a, ok := as.byThread[threadID]
	return a, ok
}

func (as *attachments) all() []attachment {
	as.mu.Lock()
	defer as.mu.Unlock()
	return slices.Collect(maps.Values(as.byThread))
}

func (as *attachments) add(a attachment) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.byThread[a.open.ID()] = a
}

func (as *attachments) remove(a attachment) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.byThread[a.open.ID()] == a {
		delete(as.byThread, a.open.ID())
	}
}

// follow returns once the attachment has ended. It tells a client that does not expect that.
func (s *server) follow(a attachment) {
	select {
	case <-a.Done():
	case <-s.left:
		a.Leave()
	}
	if s.attached.remove(a); !a.expected.Load() {
		s.editor.send(thread.Stale{ThreadID: a.open.ID()})
	}
}

// attach makes the editor follow a thread. The events that the snapshot
// covers go before the request's reply, and all others after it.
func (s *server) attach(ctx context.Context, open *session.Session) wire.Snapshot {
	earlier, wasAttached := s.attached.find(open.ID())
	if wasAttached && earlier.open == open && !earlier.expected.Load() {
		snapshot, pause := earlier.Snapshot()
		rpc.AfterReply(ctx, pause.Resume)
		rpc.Async(ctx)
		pause.Await(ctx)
		return wire.Snapshot(snapshot)
	}
	joined, snapshot, resume := open.Attach(s.editor.client())
	a := attachment{joined, open, new(atomic.Bool)}
	s.attached.add(a)
	go s.follow(a)
	rpc.AfterReply(ctx, resume)
	if wasAttached { // to the thread before it was closed and opened again
		awaitLastEvent(ctx, earlier)
	}
	return wire.Snapshot(snapshot)
}

// holdEvents keeps a thread's next events back until the request has been answered.
func (s *server) holdEvents(ctx context.Context, threadID string) {
	if a, ok := s.attached.find(threadID); ok {
		rpc.AfterReply(ctx, a.Pause().Resume)
	}
}

// flushEvents lets the events that a request has caused go before its reply.
// Like every wait for the editor, it lets other requests through meanwhile.
func (s *server) flushEvents(ctx context.Context, threadID string) {
	if a, ok := s.attached.find(threadID); ok {
		rpc.Async(ctx)
		a.Flush(ctx)
	}
}

func awaitLastEvent(ctx context.Context, a attachment) {
	rpc.Async(ctx)
	select {
	case <-a.Done():
	case <-ctx.Done():
	}
}
