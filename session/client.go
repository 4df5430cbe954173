// Package session runs conversations. A Session is one thread; each of its turns
// runs under a frozen turnContext, in steps that each capture a stepContext.
// Every side effect passes the Orchestrator of package gate.
//
// It knows no wire format: a front end attaches a Client and calls methods.
package session

import (
	"context"
	"slices"
	"time"

	"agent-sidecar/envs"
	"agent-sidecar/internal/machine"
	"agent-sidecar/internal/thread"
	"agent-sidecar/session/feed"
	"agent-sidecar/session/gate"
)

// A Client is one window on a thread. It leaves nil what it cannot do, except Notify.
type Client struct {
	// Notify gets the events one at a time, with no lock held. It may block while
	// the client is behind, which slows the thread's output, but must return once it is gone.
	Notify func(thread.Event)
	Asker  gate.Asker
	// CallTool runs a dynamic tool.
	CallTool func(context.Context, thread.DynamicCall) (thread.DynamicResult, error)
	// OverlayBuffers returns this machine's disk with unsaved text in place of what is saved.
	OverlayBuffers func(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem
	// Diagnostics says what is wrong in this machine's files, after waiting up to settle for language servers.
	Diagnostics func(ctx context.Context, paths []machine.Path, settle time.Duration) ([]thread.Diagnostic, error)
}

// An Attachment is a Client that follows a Session.
type Attachment struct {
	*feed.Subscription
	session *Session
	client  Client
	done    context.Context // ends when the last event has been delivered
}

// A Snapshot is a thread as its events up to some point describe it.
type Snapshot struct {
	thread.State
	thread.Page
}

// Attach makes a client follow the thread, until that closes or the Attachment is cancelled.
// The events after the Snapshot, and the open approvals, wait until resume is called.
func (s *Session) Attach(client Client) (_ *Attachment, snapshot Snapshot, resume func()) {
	var unread error
	a := &Attachment{session: s, client: client}
	a.Subscription, resume = s.events.Subscribe(func(ongoing []thread.Turn) { snapshot, unread = s.snapshot(ongoing) })
	s.warnUnread(unread)

	done, leave := context.WithCancel(context.Background())
	a.done = done
	s.mu.Lock()
	s.attached = append(s.attached, a)
	s.mu.Unlock()
	if client.Asker != nil {
		s.approvals.Join(done, a)
	}
	go func() {
		defer leave()
		a.Deliver(client.Notify)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.attached = slices.DeleteFunc(s.attached, func(other *Attachment) bool { return other == a })
	}()
	return a, snapshot, resume
}

// Snapshot is for a client that has lost its view. The Pause separates the events that are in it from the rest.
func (a *Attachment) Snapshot() (snapshot Snapshot, _ *feed.Pause) {
	var unread error
	pause := a.PauseAfter(func(ongoing []thread.Turn) { snapshot, unread = a.session.snapshot(ongoing) })
	a.session.warnUnread(unread)
	return snapshot, pause
}

// Done is closed once the client has been given its last event.
func (a *Attachment) Done() <-chan struct{} { return a.done.Done() }

// Approve implements gate.Asker. The client first hears of the item that the question is about.
func (a *Attachment) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	a.Flush(ctx)
	return a.client.Asker.Approve(ctx, approval)
}

func (s *Session) snapshot(ongoing []thread.Turn) (Snapshot, error) {
	page, err := s.page(ongoing, "", 0)
	return Snapshot{State: s.State(), Page: page}, err
}

func (s *Session) warnUnread(err error) {
	if err != nil {
		s.events.Publish(thread.Warning{ThreadID: s.id, Message: "Earlier turns cannot be shown: " + err.Error()})
	}
}

// latestClient returns, of the attached clients that can do something, the one that came last.
func (s *Session) latestClient(can func(Client) bool) (*Attachment, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range slices.Backward(s.attached) {
		if can(a.client) {
			return a, true
		}
	}
	return nil, false
}
