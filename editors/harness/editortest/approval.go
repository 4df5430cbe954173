package editortest

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"agent-sidecar/internal/thread"
)

// An Approval is a request of the sidecar's, which stays open until the test answers it.
type Approval struct {
	thread.Approval
	ctx    context.Context // ends as soon as the sidecar's withdrawal is read
	answer chan thread.Answer
	taken  atomic.Bool // the test or its approver has it
}

// Answer answers the request.
func (a *Approval) Answer(answer thread.Answer) { a.answer <- answer }

// Accept allows the action once.
func (a *Approval) Accept() { a.Answer(thread.Answer{Decision: thread.Accept}) }

// Decline refuses the action, and lets the turn go on.
func (a *Approval) Decline() { a.Answer(thread.Answer{Decision: thread.Decline}) }

func (a *Approval) String() string {
	return fmt.Sprintf("%s %.200q (%s)", a.Title, a.Command, a.Reason)
}

// AnswerWith has a function answer every request from now on. Nil leaves them to NextApproval again.
func (e *Editor) AnswerWith(approver func(thread.Approval) thread.Answer) {
	e.update(func(*State) { e.approver = approver })
}

// AcceptAll accepts every request from now on.
func (e *Editor) AcceptAll() {
	e.AnswerWith(func(thread.Approval) thread.Answer { return thread.Answer{Decision: thread.Accept} })
}

// NextApproval waits for an open request that it has not returned before.
func (e *Editor) NextApproval() *Approval {
	e.tb.Helper()
	var next *Approval
	e.Await(Condition{"an approval request", func(s State) (bool, error) {
		if next = s.unseenApproval(); next != nil {
			return true, nil
		}
		return false, s.turnOver()
	}})
	next.taken.Store(true)
	return next
}

func (s State) unseenApproval() *Approval {
	if i := slices.IndexFunc(s.Approvals, func(a *Approval) bool { return !a.taken.Load() && a.ctx.Err() == nil }); i >= 0 {
		return s.Approvals[i]
	}
	return nil
}

func (e *Editor) approve(ctx context.Context, life int, request thread.Approval) thread.Answer {
	approval := &Approval{Approval: request, ctx: ctx, answer: make(chan thread.Answer, 1)}
	var approver func(thread.Approval) thread.Answer
	e.update(func(s *State) {
		if s.life != life {
			return
		}
		approver = e.approver
		approval.taken.Store(approver != nil)
		s.Approvals = append(s.Approvals, approval)
	})
	if approver != nil {
		return approver(request)
	}
	select {
	case answer := <-approval.answer:
		return answer
	case <-ctx.Done():
		return thread.Answer{Decision: thread.Decline}
	}
}
