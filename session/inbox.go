package session

import (
	"slices"
	"sync"

	"agent-sidecar/internal/thread"
)

// An inbox holds the user's messages until the turn's next step.
type inbox struct {
	mu       sync.Mutex // guards the rest
	messages []Prompt
	arrived  chan struct{} // closed while there is a message
}

func newInbox() *inbox { return &inbox{arrived: make(chan struct{})} }

func (in *inbox) put(message Prompt) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.messages = append(in.messages, message); len(in.messages) == 1 {
		close(in.arrived)
	}
}

func (in *inbox) take() (messages []Prompt) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.messages) > 0 {
		messages, in.messages, in.arrived = in.messages, nil, make(chan struct{})
	}
	return messages
}

// Withdraw takes back a message that has yet to join the running turn.
func (s *Session) Withdraw(itemID string) error {
	s.mu.Lock() // as in turnContext.release
	defer s.mu.Unlock()
	if s.active == nil || !s.active.inbox.remove(itemID) {
		return thread.Errorf(thread.NotFound, "that message is no longer waiting")
	}
	return nil
}

func (in *inbox) remove(itemID string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	i := slices.IndexFunc(in.messages, func(message Prompt) bool { return message.joined && message.ItemID == itemID })
	if i < 0 {
		return false
	}
	if in.messages = slices.Delete(in.messages, i, i+1); len(in.messages) == 0 {
		in.arrived = make(chan struct{})
	}
	return true
}

// holds reports whether the words of a waiting message pass a test.
func (in *inbox) holds(test func(words string) bool) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.messages, func(message Prompt) bool { return test(wordsOf(message.Input)) })
}

// waiting is closed while there is a message.
func (in *inbox) waiting() <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.arrived
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
