package session

import "sync"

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
