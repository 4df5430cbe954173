// Package feed puts a thread's events in one order, and hands them to any number of subscribers.
//
// Publishing never waits for a subscriber. What produces output without end
// calls AwaitRoom instead, at a point where it holds no lock.
package feed

import (
	"context"
	"slices"
	"sync"

	"agent-sidecar/internal/thread"
)

// maxUnheard bounds the warnings that wait for a first subscriber.
const maxUnheard = 100

// A Feed is safe for concurrent use.
type Feed struct {
	record func(thread.Event)

	mu          sync.Mutex // guards the rest, and every Subscription
	ongoing     thread.Transcript
	subscribers []*Subscription
	unheard     []thread.Event
	hurried     bool
	closed      bool
	room        sync.Cond // signalled when a subscriber may no longer be behind
}

// New returns a Feed that shows each event to record, in order, before any subscriber gets it.
func New(record func(thread.Event)) *Feed {
	f := &Feed{record: record}
	f.room.L = &f.mu
	return f
}

// Publish adds an event.
func (f *Feed) Publish(event thread.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.publishLocked(event)
}

// PublishState reads the state when no other event can overtake it, so the last one published is the latest.
func (f *Feed) PublishState(state func() thread.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.publishLocked(thread.StateChanged{State: state()})
}

func (f *Feed) publishLocked(event thread.Event) {
	f.record(event)
	_, _ = f.ongoing.Apply(event) // an Item keeps its own events in order
	f.ongoing.ForgetFinished()
	if _, warns := event.(thread.Warning); warns && len(f.subscribers) == 0 && len(f.unheard) < maxUnheard {
		f.unheard = append(f.unheard, event)
	}
	for _, s := range f.subscribers {
		s.addLocked(event)
	}
}

// AwaitRoom waits while every subscriber is behind, or until ctx ends. So a slow one holds up no other.
func (f *Feed) AwaitRoom(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	blocked := func() bool { return !f.hurried && len(f.subscribers) > 0 && !f.anyKeepsUpLocked() }
	if !blocked() {
		return
	}
	defer context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.room.Broadcast()
	})()
	for blocked() && ctx.Err() == nil {
		f.room.Wait()
	}
}

func (f *Feed) anyKeepsUpLocked() bool {
	return slices.ContainsFunc(f.subscribers, func(s *Subscription) bool { return !s.behindLocked() })
}

// Hurry is for a thread that is closing. From now on nothing waits for a
// subscriber that is behind, and such a one gets no more output.
func (f *Feed) Hurry() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hurried = true
	f.room.Broadcast()
}

// Close ends each subscription once it has been given what is queued.
func (f *Feed) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	for _, s := range f.subscribers {
		s.wake()
	}
}

// Look calls see with the turns that are not over, while no event is published.
func (f *Feed) Look(see func(ongoing []thread.Turn)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lookLocked(see)
}

func (f *Feed) lookLocked(see func([]thread.Turn)) {
	turns := f.ongoing.Turns()
	for i := range turns {
		turns[i].Items = slices.DeleteFunc(turns[i].Items, func(item thread.Item) bool { return item.Status == thread.Discarded })
	}
	see(turns)
}

// Subscribe is Look, and then gives the events that follow what was seen, once
// resume has been called. The first subscriber also gets the warnings so far.
func (f *Feed) Subscribe(see func(ongoing []thread.Turn)) (_ *Subscription, resume func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lookLocked(see)
	s := &Subscription{feed: f, woken: make(chan struct{}, 1), skipped: map[string]bool{}}
	f.subscribers = append(f.subscribers, s)
	f.room.Broadcast()
	start := s.pauseLocked()
	for _, warning := range f.unheard {
		s.addLocked(warning)
	}
	f.unheard = nil
	return s, start.Resume
}
