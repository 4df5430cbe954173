// Package session runs conversations. A Session is one thread; each of its turns
// runs under a frozen turnContext, in steps that each capture a stepContext.
// Every side effect passes the Orchestrator of package gate.
//
// It knows no wire format: a front end attaches a Client and calls methods.
package session

import (
	"context"
	"errors"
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
	// Questions means that its Asker can put a thread.Question too.
	Questions bool
	// CallTool runs a dynamic tool. After ErrRunsNoTools, the client that came before is asked.
	CallTool func(context.Context, thread.DynamicCall) (thread.DynamicResult, error)
	// OverlayBuffers returns this machine's disk with unsaved text in place of what is saved.
	OverlayBuffers func(disk envs.ExecutorFileSystem) envs.ExecutorFileSystem
	// Diagnostics says what is wrong in this machine's files, after waiting up to settle for language servers.
	Diagnostics func(ctx context.Context, paths []machine.Path, settle time.Duration) ([]thread.Diagnostic, error)
}

// ErrRunsNoTools is the answer of a client that has no dynamic tools.
var ErrRunsNoTools = errors.New("it does not run tools")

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
	snapshot.OtherClients = len(s.attached)
	s.attached, s.hadClient, s.leftIn = append(s.attached, a), true, nil
	s.mu.Unlock()
	if s.host.Stir(); snapshot.OtherClients > 0 {
		s.announce()
	}
	if client.Asker != nil {
		s.approvals.Join(done, a)
	}
	go func() {
		defer leave()
		a.Deliver(client.Notify)
		a.Leave()
	}()
	return a, snapshot, resume
}

// Leave ends the Attachment, and drops the events that the client has yet to get. The thread goes on.
func (a *Attachment) Leave() {
	a.Cancel()
	s := a.session
	s.mu.Lock()
	before := len(s.attached)
	s.attached = slices.DeleteFunc(s.attached, func(other *Attachment) bool { return other == a })
	after := len(s.attached)
	if after == 0 && before > 0 {
		s.leftIn = s.unfinishedLocked()
	}
	s.mu.Unlock()
	if s.host.Stir(); after > 0 && after < before && s.ctx.Err() == nil {
		s.announce()
	}
}

// TellOthers gives an event to the thread's other clients.
func (a *Attachment) TellOthers(event thread.Event) {
	for _, other := range a.session.clients() {
		if other != a {
			other.Send(event)
		}
	}
}

// clients returns those that are attached, in the order in which they came.
func (s *Session) clients() []*Attachment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.attached)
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
	if approval.Kind == thread.Question && !a.client.Questions {
		return thread.Answer{}, gate.ErrClientGone
	}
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
	for _, a := range slices.Backward(s.clients()) {
		if can(a.client) {
			return a, true
		}
	}
	return nil, false
}
