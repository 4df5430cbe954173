package gate

import (
	"context"
	"errors"
	"slices"
	"sync"

	"agent-sidecar/internal/thread"
)

// An Asker puts a question to the user, and withdraws it when ctx ends.
type Asker interface {
	Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error)
}

// ErrClientGone is what an Asker returns if its client has left. That is no refusal.
var ErrClientGone = errors.New("the client has gone")

// Approvals holds a thread's open questions. Each is put to every client that is
// there or joins later, and the first answer wins. With no client, it waits.
// The zero value is ready.
type Approvals struct {
	// Changed, if set, is called after a question has opened or closed.
	Changed func()

	mu      sync.Mutex // guards the rest
	open    []*openApproval
	clients []*approver
}

type openApproval struct {
	thread.Approval
	ctx     context.Context // ends when it has been answered or withdrawn
	replies chan reply      // has room for the first
	asking  sync.WaitGroup
}

type reply struct {
	answer thread.Answer
	err    error
}

type approver struct {
	Asker
	ctx context.Context // ends when the client leaves
}

// Approve implements Asker. When it returns, the question has been withdrawn from every client.
func (a *Approvals) Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error) {
	ctx, withdraw := context.WithCancel(ctx)
	open := &openApproval{Approval: approval, ctx: ctx, replies: make(chan reply, 1)}
	a.mu.Lock()
	a.open = append(a.open, open)
	for _, client := range a.clients {
		open.ask(client)
	}
	a.mu.Unlock()
	if a.Changed != nil {
		a.Changed()
		defer a.Changed()
	}
	defer func() {
		a.mu.Lock()
		a.open = slices.DeleteFunc(a.open, func(other *openApproval) bool { return other == open })
		a.mu.Unlock()
		withdraw()
		open.asking.Wait()
	}()

	select {
	case first := <-open.replies:
		return first.answer, first.err
	case <-ctx.Done():
		return thread.Answer{}, ctx.Err()
	}
}

// Waiting reports whether a question is open.
func (a *Approvals) Waiting() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.open) > 0
}

// Join adds a client, until ctx ends.
func (a *Approvals) Join(ctx context.Context, asker Asker) {
	client := &approver{asker, ctx}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clients = append(a.clients, client)
	for _, open := range a.open {
		open.ask(client)
	}
	context.AfterFunc(ctx, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.clients = slices.DeleteFunc(a.clients, func(other *approver) bool { return other == client })
	})
}

func (open *openApproval) ask(client *approver) {
	open.asking.Go(func() {
		ctx, cancel := context.WithCancel(open.ctx)
		defer cancel()
		defer context.AfterFunc(client.ctx, cancel)()
		answer, err := client.Approve(ctx, open.Approval)
		if client.ctx.Err() != nil || errors.Is(err, ErrClientGone) {
			return
		}
		select {
		case open.replies <- reply{answer, err}:
		default:
		}
	})
}
