package replica

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// beginWait is how long a push may take to begin after a call has named it. It may have been lost with its link.
	beginWait = 2 * time.Second
	// maxPushes is how many outcomes are remembered.
	maxPushes = 1024
)

// ErrBehind refuses a command whose push did not arrive.
var ErrBehind = errors.New("the local changes that it needs have not arrived")

// pushes are the latest pushes, for the calls that must follow them.
type pushes struct {
	mu    sync.Mutex // guards the rest
	byID  map[string]*pushState
	order []string
}

type pushState struct {
	begin, end   sync.Once
	begun, ended chan struct{}
	arrived      bool // may be read once ended is closed
}

func (p *pushes) state(id string) *pushState {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byID == nil {
		p.byID = map[string]*pushState{}
	}
	if p.byID[id] == nil {
		p.byID[id] = &pushState{begun: make(chan struct{}), ended: make(chan struct{})}
		if p.order = append(p.order, id); len(p.order) > maxPushes {
			delete(p.byID, p.order[0])
			p.order = p.order[1:]
		}
	}
	return p.byID[id]
}

func (p *pushes) begin(id string) (end func(arrived bool)) {
	state := p.state(id)
	state.begin.Do(func() { close(state.begun) })
	return func(arrived bool) {
		state.end.Do(func() {
			state.arrived = arrived
			close(state.ended)
		})
	}
}

// AwaitPush returns once a push has ended, and ErrBehind unless it has arrived.
func (s *Set) AwaitPush(ctx context.Context, id string) error {
	state := s.pushes.state(id)
	select {
	case <-state.begun:
	case <-time.After(beginWait):
		return ErrBehind
	}
	select {
	case <-state.ended:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !state.arrived {
		return ErrBehind
	}
	return nil
}

// QueueBehind implements envs.Mirrors. On this machine, it has to wait.
func (s *Set) QueueBehind(ctx context.Context, pushID string) error {
	_ = s.AwaitPush(ctx, pushID) // the sender learns how it ended from its receipt
	return ctx.Err()
}
