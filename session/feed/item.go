package feed

import (
	"cmp"
	"strings"
	"sync"

	"agent-sidecar/internal/thread"
)

// An Item is a running entry of the transcript. Once it is finished, its methods do nothing.
type Item struct {
	id   string
	turn thread.TurnRef
	feed *Feed

	mu       sync.Mutex // guards the rest, and orders the item's events
	shown    thread.Item
	text     strings.Builder
	finished bool
}

// Show starts an item in a turn. It gives it an id, unless it has one.
func (f *Feed) Show(turn thread.TurnRef, shown thread.Item) *Item {
	shown.ID, shown.Status = cmp.Or(shown.ID, thread.NewID()), thread.Running
	it := &Item{id: shown.ID, turn: turn, feed: f, shown: shown}
	it.text.WriteString(shown.Text)
	f.Publish(thread.ItemStarted{TurnRef: turn, Item: shown})
	return it
}

// ID is the item's.
func (it *Item) ID() string { return it.id }

// Append extends the item's text.
func (it *Item) Append(text string) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if !it.finished {
		it.text.WriteString(text)
		it.feed.Publish(thread.ItemDelta{TurnRef: it.turn, ItemID: it.id, Text: text})
	}
}

// Text returns the text so far.
func (it *Item) Text() string {
	it.mu.Lock()
	defer it.mu.Unlock()
	return it.text.String()
}

// Update changes anything but the text.
func (it *Item) Update(change func(*thread.Item)) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if !it.finished {
		change(&it.shown)
		it.feed.Publish(thread.ItemUpdated{TurnRef: it.turn, Item: it.shown})
	}
}

// Finish completes the item. Its status is Completed, unless change says otherwise. change may be nil.
func (it *Item) Finish(change func(*thread.Item)) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.finished {
		return
	}
	final := it.shown
	final.Status, final.Text = thread.Completed, it.text.String()
	if change != nil {
		change(&final)
	}
	it.finished, it.shown, it.text = true, thread.Item{}, strings.Builder{}
	it.feed.Publish(thread.ItemCompleted{TurnRef: it.turn, Item: final})
}
