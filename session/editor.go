// Package session runs conversations. A Session is one thread; each of its turns
// runs under a frozen turnContext, in steps that each capture a stepContext.
// Every side effect passes the Orchestrator.
//
// It knows no wire format: a front end supplies an Editor and calls methods.
package session

import (
	"context"

	"agent-sidecar/internal/thread"
)

// An Editor is the user's side of a conversation. It is used concurrently.
type Editor interface {
	// Notify delivers events in the order of its calls. It may block while the
	// editor is behind, which slows the turn, but must return once it is gone.
	Notify(thread.Event)
	// Approve asks the user, and withdraws the question when ctx ends.
	Approve(ctx context.Context, approval thread.Approval) (thread.Answer, error)
}

// A toolHost is an Editor that can run the dynamic tools it declares.
type toolHost interface {
	CallTool(ctx context.Context, call thread.DynamicCall) (thread.DynamicResult, error)
}
