package session

import (
	"sync"
	"time"

	"agent-sidecar/internal/thread"
)

const (
	// deltaInterval is about one frame: an editor gains nothing from faster deltas.
	deltaInterval = 16 * time.Millisecond
	maxDelta      = 64 << 10
)

// An outbox puts a thread's events in one order. It sends the first delta at
// once and merges those that follow closely; it never drops or reorders any.
type outbox struct {
	editor Editor
	record func(thread.Event) // sees each event before the editor does

	mu      sync.Mutex // guards the rest, and is held while the editor is notified
	held    thread.ItemDelta
	text    []byte // of held
	sentAt  time.Time
	timer   *time.Timer
	ongoing transcript
}

func (o *outbox) send(event thread.Event) {
	o.sendLatest(func() thread.Event { return event })
}

// sendLatest makes its event when no other can overtake it.
func (o *outbox) sendLatest(event func() thread.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushLocked()
	o.deliverLocked(event())
}

func (o *outbox) sendDelta(delta thread.ItemDelta) {
	o.mu.Lock()
	defer o.mu.Unlock()
	sameItem := delta.ItemID == o.held.ItemID
	if !sameItem {
		o.flushLocked()
	}
	first := len(o.text) == 0
	o.held, o.text = delta, append(o.text, delta.Text...)
	switch wait := deltaInterval - time.Since(o.sentAt); {
	case !sameItem || wait <= 0 || len(o.text) >= maxDelta:
		o.flushLocked()
	case first:
		o.timer = time.AfterFunc(wait, o.flush)
	}
}

func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushLocked()
}

func (o *outbox) flushLocked() {
	if len(o.text) == 0 {
		return
	}
	if o.timer != nil {
		o.timer.Stop()
	}
	o.held.Text, o.text = string(o.text), o.text[:0]
	o.deliverLocked(o.held)
	o.sentAt = time.Now()
}

func (o *outbox) deliverLocked(event thread.Event) {
	o.record(event)
	o.ongoing.apply(event)
	o.editor.Notify(event)
}

// pause holds all events back until resume is called, and returns the turns that
// are not over, exactly as the events so far have described them.
func (o *outbox) pause() (ongoing []thread.Turn, resume func()) {
	o.mu.Lock()
	o.flushLocked()
	return o.ongoing.turns(), o.mu.Unlock
}
