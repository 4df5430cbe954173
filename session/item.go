package session

import (
	"cmp"
	"strings"
	"sync"

	"agent-sidecar/internal/thread"
)

// An item is a running entry of the transcript: the tool.Item of this package.
type item struct {
	id   string
	turn *turnContext

	mu       sync.Mutex // guards the rest, and orders the item's events
	shown    thread.Item
	text     strings.Builder
	finished bool
}

func (t *turnContext) show(shown thread.Item) *item {
	shown.ID, shown.Status = cmp.Or(shown.ID, thread.NewID()), thread.Running
	it := &item{id: shown.ID, turn: t, shown: shown}
	it.text.WriteString(shown.Text)
	t.session.out.send(thread.ItemStarted{TurnRef: t.ref(), Item: shown})
	return it
}

func (it *item) Append(text string) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if !it.finished {
		it.text.WriteString(text)
		it.turn.session.out.sendDelta(thread.ItemDelta{TurnRef: it.turn.ref(), ItemID: it.id, Text: text})
	}
}

func (it *item) streamed() string {
	it.mu.Lock()
	defer it.mu.Unlock()
	return it.text.String()
}

func (it *item) Update(change func(*thread.Item)) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if !it.finished {
		change(&it.shown)
		it.turn.session.out.send(thread.ItemUpdated{TurnRef: it.turn.ref(), Item: it.shown})
	}
}

func (it *item) Finish(change func(*thread.Item)) {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.finished {
		return
	}
	final := it.shown
	final.Status, final.Text = thread.Completed, it.text.String()
	change(&final)
	it.finished, it.shown, it.text = true, thread.Item{}, strings.Builder{}
	it.turn.session.out.send(thread.ItemCompleted{TurnRef: it.turn.ref(), Item: final})
}
