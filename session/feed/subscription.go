package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"agent-sidecar/internal/thread"
)

const (
	// deltaInterval is about one frame: an editor gains nothing from faster deltas.
	deltaInterval = 16 * time.Millisecond
	maxDelta      = 64 << 10
	// A subscriber is behind once its queue weighs more than maxBacklog.
	// An event weighs its output, in bytes, and eventWeight.
	maxBacklog  = 256 << 10
	eventWeight = 256
	// Other subscribers can let the output run ahead of one. Past maxLag, that one misses some.
	maxLag = 8 << 20
)

// A Subscription is one client's queue of events. None is reordered. Deltas that
// follow each other closely are merged, and so are the states of a client that is behind.
type Subscription struct {
	feed  *Feed
	woken chan struct{} // holds a token when the queue has changed

	// These are guarded by feed.mu.
	queue     []queued
	backlog   int
	cancelled bool
	skipped   map[string]bool // the running items of which it gets no more deltas
	// The last delta was given out for this item, at this time.
	deltaItem string
	deltaAt   time.Time
}

// A queued entry is an event or a pause.
type queued struct {
	event thread.Event
	text  []byte // of an ItemDelta, which may yet grow
	pause *Pause
}

func (q queued) weight() int {
	output, _ := q.event.(thread.TerminalOutput)
	return eventWeight + len(q.text) + len(output.Data)
}

func (s *Subscription) behindLocked() bool { return s.backlog > maxBacklog }

func (s *Subscription) lagsLocked() bool { return s.backlog > maxLag && len(s.feed.subscribers) > 1 }

// Send adds an event for this subscriber alone.
func (s *Subscription) Send(event thread.Event) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if !s.cancelled {
		s.addLocked(event)
	}
}

func (s *Subscription) addLocked(event thread.Event) {
	entry := queued{event: event}
	switch e := event.(type) {
	case thread.TerminalOutput:
		if s.feed.hurried && s.behindLocked() || s.lagsLocked() {
			return
		}
	case thread.StateChanged:
		if s.behindLocked() {
			s.dropStatesLocked()
		}
	case thread.ItemDelta:
		if s.skipped[e.ItemID] || s.lagsLocked() { // the item's end brings its whole text
			s.skipped[e.ItemID] = true
			return
		} else if s.mergeLocked(e) {
			return
		}
		entry.text = []byte(e.Text)
	case thread.ItemCompleted:
		delete(s.skipped, e.Item.ID)
	}
	s.pushLocked(entry)
}

func (s *Subscription) pushLocked(entry queued) {
	s.queue, s.backlog = append(s.queue, entry), s.backlog+entry.weight()
	s.wake()
}

func (s *Subscription) mergeLocked(delta thread.ItemDelta) bool {
	if len(s.queue) == 0 {
		return false
	}
	last := &s.queue[len(s.queue)-1]
	if previous, ok := last.event.(thread.ItemDelta); !ok || previous.ItemID != delta.ItemID || len(last.text) >= maxDelta {
		return false
	}
	last.text, s.backlog = append(last.text, delta.Text...), s.backlog+len(delta.Text)
	return true
}

func (s *Subscription) dropStatesLocked() {
	s.queue = slices.DeleteFunc(s.queue, func(entry queued) bool {
		_, outdated := entry.event.(thread.StateChanged)
		if outdated {
			s.backlog -= entry.weight()
		}
		return outdated
	})
}

func (s *Subscription) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Deliver calls notify with each event, holding no lock, until the
// subscription is cancelled, or the feed is closed and all has been delivered.
func (s *Subscription) Deliver(notify func(thread.Event)) {
	defer s.Cancel()
	for {
		event, wait, more := s.next()
		switch {
		case event != nil:
			notify(event)
		case !more:
			return
		case wait > 0:
			select {
			case <-s.woken:
			case <-time.After(wait):
			}
		default:
			<-s.woken
		}
	}
}

// next takes an event from the queue, or says how long one is still held back.
func (s *Subscription) next() (event thread.Event, wait time.Duration, more bool) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	for len(s.queue) > 0 {
		entry := s.queue[0]
		delta, isDelta := entry.event.(thread.ItemDelta)
		if entry.pause != nil && !entry.pause.passLocked() {
			return nil, 0, true
		} else if wait := deltaInterval - time.Since(s.deltaAt); isDelta && delta.ItemID == s.deltaItem && len(s.queue) == 1 && wait > 0 {
			return nil, wait, true
		}
		s.queue[0] = queued{}
		s.queue, s.backlog = s.queue[1:], s.backlog-entry.weight()
		s.feed.room.Broadcast()
		if isDelta {
			delta.Text, s.deltaItem, s.deltaAt = string(entry.text), delta.ItemID, time.Now()
			return delta, 0, true
		} else if entry.event != nil {
			return entry.event, 0, true
		}
	}
	return nil, 0, !s.cancelled && !s.feed.closed
}

// Cancel ends the subscription, and drops what is queued.
func (s *Subscription) Cancel() {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, entry := range s.queue {
		if entry.pause != nil {
			entry.pause.markReached()
		}
	}
	s.queue, s.backlog, s.cancelled = nil, 0, true
	f.subscribers = slices.DeleteFunc(f.subscribers, func(other *Subscription) bool { return other == s })
	f.room.Broadcast()
	s.wake()
}

// A Pause is a point in a Subscription at which delivery stops until Resume.
// It lets a client put a message of its own, such as a reply, exactly there.
type Pause struct {
	subscription *Subscription
	reached      chan struct{}
	markReached  func()
	resumed      bool // guarded by feed.mu
}

// Pause holds back the events that are published from now on.
func (s *Subscription) Pause() *Pause { return s.PauseAfter(nil) }

// PauseAfter is Pause and, unless see is nil, Feed.Look at that very point.
func (s *Subscription) PauseAfter(see func(ongoing []thread.Turn)) *Pause {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if see != nil {
		s.feed.lookLocked(see)
	}
	return s.pauseLocked()
}

func (s *Subscription) pauseLocked() *Pause {
	p := &Pause{subscription: s, reached: make(chan struct{})}
	p.markReached = sync.OnceFunc(func() { close(p.reached) })
	if s.cancelled {
		p.markReached()
	} else {
		s.pushLocked(queued{pause: p})
	}
	return p
}

func (p *Pause) passLocked() bool {
	p.markReached()
	return p.resumed
}

// Await returns once the events before the pause have been delivered or dropped, or ctx has ended.
func (p *Pause) Await(ctx context.Context) {
	select {
	case <-p.reached:
	case <-ctx.Done():
	}
}

// Resume lets delivery go on.
func (p *Pause) Resume() {
	s := p.subscription
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	p.resumed = true
	s.wake()
}

// Flush waits until the events so far have been delivered, or ctx has ended.
func (s *Subscription) Flush(ctx context.Context) {
	p := s.Pause()
	p.Resume()
	p.Await(ctx)
}
